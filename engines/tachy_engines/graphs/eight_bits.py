"""A linear layer in eight bits, for ONNX Runtime on a CPU."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tachy_engines.graphs.builder import Value

STEPS = 127
ZERO, LOW_ZERO = 128, 24
"""The byte for 0: in the middle, or near the bottom for an input that is hardly ever negative."""
PAIR_LIMIT = 128
"""x86 processors without VNNI add the products of two neighbours in 16 bits, and silently clip the sum.

With inputs up to 255, it fits if the two weights add up to this at most. So every processor gets the same
sums, for about half a bit, where 7-bit weights would cost a whole one.
"""

Floats = NDArray[np.float32]


def rounded_affine(x: Value, weight: Floats, bias: Floats | None, scale: float) -> Value:
    """`x @ weight.T * scale + bias`. Each frame is rounded on its own scale, so no other affects it."""
    graph = x.graph
    if x.offset is not None:
        bias = np.asarray(weight @ x.offset * scale + (0 if bias is None else bias), np.float32)
        x = x - x.offset
    rounded, peaks, step, zero = _round_frames(x)
    steps: Callable[[], Floats] = cache(lambda: weight_steps(weight))
    weights = graph.deferred(lambda: round_weights(weight, steps()).T, np.int8)
    scales = graph.deferred(lambda: steps() * np.float32(scale))
    product = graph.node(
        "com.microsoft.MatMulIntegerToFloat", [rounded, weights, step, scales, zero], np.float32
    )
    return product * peaks if bias is None else product * peaks + bias


def _round_frames(x: Value) -> tuple[Value, Value, Value, Value]:
    """Bytes; each frame's peak; the part of the peak that one unit stands for; the byte that stands for 0."""
    graph, last_axis = x.graph, x.graph.sizes([-1])
    if x.floor is None:
        zero, least_peak, sizes = ZERO, float(np.finfo(np.float32).tiny), x.op("Abs")
    else:
        zero, least_peak, sizes = LOW_ZERO, -x.floor * (255 - LOW_ZERO) / LOW_ZERO, x
    peaks = sizes.op("ReduceMax", last_axis, keepdims=1).op("Max", least_peak)
    scaling = graph.constant(1 / (255 - zero)), graph.constant(zero, np.uint8)
    return (x / peaks).op("QuantizeLinear", *scaling, dtype=np.uint8), peaks, *scaling


def weight_steps(weight: Floats) -> Floats:
    """For each output, what one unit of its rounded weights stands for."""
    paired = weight.shape[1] // 2 * 2
    pairs = weight[:, 0:paired:2] + weight[:, 1:paired:2]
    # Rounding can add a half to each of a pair.
    steps = np.maximum(_peaks(weight) / STEPS, _peaks(pairs) / (PAIR_LIMIT - 1))
    return np.maximum(steps, np.finfo(np.float32).tiny)


def round_weights(weight: Floats, steps: Floats) -> NDArray[np.int8]:
    units = weight / steps[:, None]
    return np.rint(units, out=units).astype(np.int8)


def _peaks(rows: Floats) -> Floats:
    return np.maximum(rows.max(1, initial=0), -rows.min(1, initial=0))
