"""Weights to ONNX graphs."""

from dataclasses import asdict

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.speakers import head_for

GRAPH_VERSION = 12
"""Raise it with any change to what the builders write."""


def graph_key(checkpoint: Checkpoint) -> dict[str, object]:
    """What every cached graph and plan depends on."""
    key = {"weights": checkpoint.fingerprint, "config": asdict(checkpoint.config), "graphs": GRAPH_VERSION}
    head = head_for(checkpoint)
    return {**key, "speakers": head.fingerprint} if head else key
