"""FastConformer's layers, written once for whole clips and for live chunks."""

from typing import Protocol

import numpy as np

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.builder import TO_END, Value
from tachy_engines.graphs.layers import (
    MASKED_SCORE,
    Array,
    affine,
    attend,
    layer_norm,
    linear,
    project_keys,
    silu,
    split_heads,
)
from tachy_engines.graphs.positions import distance_sinusoids, position_scores


class LayerContext(Protocol):
    """What a layer's frames see around them: the rest of a clip, or a stream's caches."""

    longest_distance: int
    """Bounds the distance between a query and a key, in frames."""
    block: int
    """Divides the numbers of queries and of keys."""
    visible: Value
    """Broadcasts to [rows, heads, queries, keys]. The queries are the last of the keys."""

    def rows(self, x: Value, width: int) -> Value:
        """[rows, frames, width], from the form that the frames take in the matrix products."""

    def flat(self, x: Value) -> Value:
        """The way back."""

    def keys_and_values(self, layer: int, keys: Value, values: Value) -> tuple[Value, Value]:
        """Split into heads."""

    def convolution_input(self, layer: int, x: Value) -> tuple[Value, tuple[int, int]]:
        """The depthwise convolution's input, and the zeros to put before and after it."""


def conformer_layers(
    x: Value, config: ConformerConfig, weights: Weights, context: LayerContext
) -> list[Value]:
    """Each one's output. The residual keeps the type it comes in: fp32 at first, where it is large."""
    sinusoids = distance_sinusoids(context.longest_distance, config.width)
    x, outputs = context.flat(x), []
    for layer in range(config.layers):
        name = f"encoder.layers.{layer}"
        x = x + _feed_forward(x, weights, name, 1).cast(x.dtype)
        x = x + _attention(x, config, weights, layer, context, sinusoids).cast(x.dtype)
        x = x + _convolution(x, config, weights, layer, context).cast(x.dtype)
        x = x + _feed_forward(x, weights, name, 2).cast(x.dtype)
        x = layer_norm(x, weights, f"{name}.norm_out")
        outputs.append(context.rows(x, config.width))
    return outputs


def apply_prompt(x: Value, prompts: Value, config: ConformerConfig, weights: Weights) -> Value:
    """A one-hot input picks one column of the first layer, so that column is looked up as a bias."""
    first = weights["prompt_kernel.0.weight"]
    biases = x.graph.constant(first[:, config.width :].T + weights["prompt_kernel.0.bias"])
    hidden = affine(x, first[:, : config.width]) + biases.take(prompts).unsqueeze(1)
    return linear(hidden.op("Relu"), weights, "prompt_kernel.2")


def _feed_forward(x: Value, weights: Weights, layer: str, which: int) -> Value:
    name = f"{layer}.feed_forward{which}"
    x = layer_norm(x, weights, f"{layer}.norm_feed_forward{which}")
    return linear(silu(linear(x, weights, f"{name}.linear1")), weights, f"{name}.linear2", scale=0.5)


def _attention(
    x: Value, config: ConformerConfig, weights: Weights, layer: int, context: LayerContext, sinusoids: Array
) -> Value:
    name = f"encoder.layers.{layer}.self_attn"
    heads, width = config.heads, config.width
    x = layer_norm(x, weights, f"encoder.layers.{layer}.norm_self_att")

    # Scaled in the weights, before any score is formed: unscaled scores overflow fp16.
    scale = (width // heads) ** -0.5
    content_bias, position_bias = (weights[f"{name}.pos_bias_{which}"].ravel() for which in "uv")
    query_bias = content_bias + weights.get(f"{name}.linear_q.bias", np.float32(0))
    queries = context.rows(affine(x, weights[f"{name}.linear_q.weight"] * scale, query_bias * scale), width)
    keys = context.rows(project_keys(x, weights, f"{name}.linear_k"), width)
    values = context.rows(linear(x, weights, f"{name}.linear_v"), width)
    keys, values = context.keys_and_values(
        layer, *(split_heads(part, heads, width) for part in (keys, values))
    )

    positions = (weights[f"{name}.linear_pos.weight"] @ sinusoids.T).reshape(heads, width // heads, -1)
    position_queries = split_heads(queries + (position_bias - content_bias) * scale, heads, width)
    scores = position_scores(position_queries, positions, keys.size(2), context.block)
    bias = scores.keep(context.visible, MASKED_SCORE)
    mixed = attend(split_heads(queries, heads, width), keys, values, bias, width)
    return linear(context.flat(mixed), weights, f"{name}.linear_out")


def _convolution(
    x: Value, config: ConformerConfig, weights: Weights, layer: int, context: LayerContext
) -> Value:
    name = f"encoder.layers.{layer}.conv"
    x = layer_norm(x, weights, f"encoder.layers.{layer}.norm_conv")
    signal, gate = context.rows(linear(x, weights, f"{name}.pointwise_conv1"), 2 * config.width).split(2, 2)
    x, padding = context.convolution_input(layer, signal * gate.op("Sigmoid"))

    kernel = weights[f"{name}.depthwise_conv.weight"]
    bias = weights.get(f"{name}.depthwise_conv.bias", np.zeros(config.width, np.float32))
    norm = f"{name}.batch_norm"
    if config.conv_norm == "batch":
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = kernel * gain[:, None, None]
        bias = (bias - weights[f"{norm}.running_mean"]) * gain + weights[f"{norm}.bias"]
    x = _depthwise(x, kernel, bias, padding)
    if config.conv_norm == "layer":
        x = layer_norm(x, weights, norm)
    return linear(context.flat(silu(x)), weights, f"{name}.pointwise_conv2")


def _depthwise(x: Value, kernel: Array, bias: Array, padding: tuple[int, int]) -> Value:
    """As shifted products, which TensorRT fuses with their neighbours and which need no transposes."""
    if any(padding):
        x = x.pad([0, padding[0], 0], [0, padding[1], 0])
    total, last = x.graph.constant(bias), kernel.shape[2] - 1
    for tap in range(last + 1):
        total = x.slice(1, tap, tap - last or TO_END) * kernel[:, 0, tap] + total
    return total
