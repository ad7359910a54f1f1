"""Attention and convolution in standard operators, over [rows, frames, width]."""

from abc import ABC, abstractmethod

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.builder import TO_END, Value
from tachy_engines.graphs.conformer import Attention
from tachy_engines.graphs.layers import (
    MASKED_SCORE,
    Array,
    affine,
    attend,
    linear,
    project_keys,
    silu,
    split_heads,
)
from tachy_engines.graphs.positions import position_scores


class RowContext(ABC):
    """A subclass says what a row's frames see around them: the rest of a clip, or a stream's caches."""

    longest_distance: int
    visible: Value
    """Broadcasts to [rows, heads, queries, keys]. The queries are the last of the keys."""

    def __init__(self, config: ConformerConfig, weights: Weights) -> None:
        self.config, self._weights = config, weights

    @abstractmethod
    def keys_and_values(self, layer: int, keys: Value, values: Value) -> tuple[Value, Value]:
        """Split into heads."""

    @abstractmethod
    def convolution_input(self, layer: int, x: Value) -> tuple[Value, tuple[int, int]]:
        """The depthwise convolution's input, and the zeros to put before and after it."""

    def attend(self, layer: int, x: Value, attention: Attention) -> Value:
        heads, width, weights, name = self.config.heads, self.config.width, self._weights, attention.name
        queries = affine(x, weights[f"{name}.linear_q.weight"], attention.query_bias, attention.scale)
        keys = split_heads(project_keys(x, weights, f"{name}.linear_k"), heads, width)
        values = split_heads(linear(x, weights, f"{name}.linear_v"), heads, width)
        keys, values = self.keys_and_values(layer, keys, values)
        position_queries = split_heads(queries + attention.position_bias, heads, width)
        scores = position_scores(position_queries, attention.positions, keys.size(2))
        bias = scores.keep(self.visible, MASKED_SCORE)
        mixed = attend(split_heads(queries, heads, width), keys, values, bias, width)
        return linear(mixed, weights, f"{name}.linear_out")

    def convolve(self, layer: int, x: Value, kernel: Array, bias: Array, activate: bool) -> Value:
        signal, gate = x.split(2, 2)
        x, padding = self.convolution_input(layer, signal * gate.op("Sigmoid"))
        x = _depthwise(x, kernel, bias, padding)
        return silu(x) if activate else x


def _depthwise(x: Value, kernel: Array, bias: Array, padding: tuple[int, int]) -> Value:
    """For TensorRT as shifted products, which it fuses with their neighbours and which need no transposes."""
    if x.graph.native_convolutions:  # As an image one frame high, for which ONNX Runtime has a fast kernel.
        image, pads = x.unsqueeze(1).transpose(0, 3, 1, 2), [0, padding[0], 0, padding[1]]
        image = image.op("Conv", kernel[:, :, None], bias, pads=pads, group=len(bias))
        return image.transpose(0, 2, 3, 1).reshape(0, -1, len(bias))
    if any(padding):
        x = x.pad([0, padding[0], 0], [0, padding[1], 0])
    total, last = x.graph.constant(bias), kernel.shape[2] - 1
    for tap in range(last + 1):
        total = x.slice(1, tap, tap - last or TO_END) * kernel[:, 0, tap] + total
    return total
