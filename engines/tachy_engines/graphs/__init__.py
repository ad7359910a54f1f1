"""Weights to ONNX graphs."""

from dataclasses import asdict

from tachy_engines.checkpoints.checkpoint import Checkpoint

GRAPH_VERSION = 8
"""Raise it with any change to what the builders write."""


def graph_key(checkpoint: Checkpoint) -> dict[str, object]:
    """What every cached graph and plan depends on."""
    return {"weights": checkpoint.fingerprint, "config": asdict(checkpoint.config), "graphs": GRAPH_VERSION}
