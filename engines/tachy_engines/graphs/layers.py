"""Layers that more than one model family uses."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.eight_bits import rounded_affine

MASKED_SCORE = -30_000.0
"""Finite in fp16, so that a row with every key masked gives no NaN."""
SILU_FLOOR = -0.2785

Array = NDArray[np.float32]


def affine(x: Value, weight: Array, bias: Array | None = None, scale: float = 1.0) -> Value:
    """`weight` is [outputs, inputs], with any further axes of size 1. `scale` is for it, not the bias."""
    matrix = weight.reshape(len(weight), -1)
    if x.graph.eight_bits:
        return rounded_affine(x, matrix, bias, scale)
    y = x @ x.graph.deferred(lambda: (matrix if scale == 1 else matrix * scale).T, x.dtype)
    return y if bias is None else y + bias


def linear(x: Value, weights: Weights, name: str, scale: float = 1.0) -> Value:
    bias = weights.get(f"{name}.bias")
    return affine(x, weights[f"{name}.weight"], None if bias is None else bias * scale, scale)


def project_keys(x: Value, weights: Weights, name: str) -> Value:
    """Without the bias, which adds the same to all of a query's scores and so cancels in the softmax.

    Training can leave it huge: with it the starter's scores pass 16,384, where fp16 counts in steps of 16.
    """
    return affine(x, weights[f"{name}.weight"])


def layer_norm(x: Value, weights: Weights, name: str) -> Value:
    """Computes in fp32, as the variance of a large input overflows fp16, and returns the graph's type."""
    scale, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    x = x.cast(np.float32).op("LayerNormalization", scale, bias, axis=-1, epsilon=1e-5).cast(x.graph.dtype)
    # Trained feed-forward norms have biases that dwarf the signal. In others, the bias cancels an offset.
    return replace(x, offset=bias) if "norm_feed_forward" in name else x


def silu(x: Value) -> Value:
    return replace(x * x.op("Sigmoid"), floor=SILU_FLOOR)


def valid_mask(lengths: Value, size: Value) -> Value:
    """[rows, size]: true before each row's length."""
    return lengths.graph.count(size).unsqueeze(0) < lengths.unsqueeze(1)


def centre(x: Value, mask: Value, count: Value, axis: int) -> tuple[Value, Value]:
    """`x` less the mean of its `count` valid entries, zero elsewhere; and the sum of its squares."""
    centred = (x - x.keep(mask).sum(axis) / count.op("Max", 1)).keep(mask)
    return centred, (centred * centred).sum(axis)


def split_heads(x: Value, heads: int, width: int) -> Value:
    """[rows, frames, width] to [rows, heads, frames, head width]."""
    return x.reshape(0, 0, heads, width // heads).transpose(0, 2, 1, 3)


def attend(queries: Value, keys: Value, values: Value, bias: Value, width: int) -> Value:
    """Attention over split heads, in the form that TensorRT fuses. The queries are already scaled."""
    scores = queries @ keys.transpose(0, 1, 3, 2) + bias
    return (scores.op("Softmax", axis=-1) @ values).transpose(0, 2, 1, 3).reshape(0, 0, width)
