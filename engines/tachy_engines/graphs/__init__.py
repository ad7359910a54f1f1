"""Weights to ONNX graphs."""

GRAPH_VERSION = 1
"""Part of every cache key: raise it with any change to what the builders write."""
