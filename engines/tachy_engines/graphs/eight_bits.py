"""A linear layer in eight bits, for ONNX Runtime on a CPU."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tachy_engines.graphs.builder import Value

STEPS = 127
ZERO = 128
PAIR_LIMIT = 128
"""x86 processors without VNNI add the products of two neighbours in 16 bits, and silently clip the sum.

With inputs up to 255, it fits if the two weights add up to this at most. So every processor gets the same
sums, for about half a bit, where 7-bit weights would cost a whole one.
"""

Floats = NDArray[np.float32]


def rounded_product(x: Value, weight: Floats, scale: float) -> Value:
    """`x @ weight.T * scale`. Each frame is rounded on its own scale, so no other frame or row affects it."""
    graph = x.graph
    steps: Callable[[], Floats] = cache(lambda: weight_steps(weight))
    peaks = x.op("Abs").op("ReduceMax", graph.sizes([-1]), keepdims=1) + np.finfo(np.float32).tiny
    step, zero = graph.constant(1 / STEPS), graph.constant(ZERO, np.uint8)
    product = (
        (x / peaks)
        .op("QuantizeLinear", step, zero, dtype=np.uint8)
        .op(
            "com.microsoft.MatMulIntegerToFloat",
            graph.deferred(lambda: round_weights(weight, steps()).T, np.int8),
            step,
            graph.deferred(lambda: steps() * np.float32(scale)),
            zero,
            dtype=np.float32,
        )
    )
    return product * peaks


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
