"""FastConformer's layers, written once for clips in rows, packed clips and live chunks."""

from typing import NamedTuple, Protocol

import numpy as np

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.layers import Array, affine, layer_norm, linear, silu
from tachy_engines.graphs.positions import distance_sinusoids


class Attention(NamedTuple):
    """One layer's weights. All that is about queries is already scaled: unscaled scores overflow fp16."""

    name: str
    scale: float
    """For the query's weight."""
    query_bias: Array
    position_bias: Array
    """Added to a query, after its own bias, where it meets `positions`."""
    positions: Array
    """[heads, head width, distances]."""


class LayerContext(Protocol):
    """The parts of a layer in which frames see each other. The rest takes frames in any arrangement."""

    longest_distance: int
    """Bounds the distance between a query and a key, in frames."""

    def attend(self, layer: int, x: Value, attention: Attention) -> Value:
        """Through the output projection."""

    def convolve(self, layer: int, x: Value, kernel: Array, bias: Array, activate: bool) -> Value:
        """The gate, the depthwise convolution and, if `activate`, the SiLU."""


def conformer_layers(
    x: Value, config: ConformerConfig, weights: Weights, context: LayerContext
) -> list[Value]:
    """Each one's output. The residual keeps the type it comes in: fp32 at first, where it is large."""
    sinusoids = distance_sinusoids(context.longest_distance, config.width)
    outputs = []
    for layer in range(config.layers):
        name = f"encoder.layers.{layer}"
        x = x + _feed_forward(x, weights, name, 1).cast(x.dtype)
        attention = _attention(config, weights, f"{name}.self_attn", sinusoids)
        x = x + context.attend(layer, layer_norm(x, weights, f"{name}.norm_self_att"), attention).cast(
            x.dtype
        )
        x = x + _convolution(x, config, weights, layer, context).cast(x.dtype)
        x = x + _feed_forward(x, weights, name, 2).cast(x.dtype)
        outputs.append(x := layer_norm(x, weights, f"{name}.norm_out"))
    return outputs


def apply_prompt(x: Value, prompts: Value, config: ConformerConfig, weights: Weights) -> Value:
    """A one-hot input picks one column of the first layer, so that column is looked up as a bias.

    `prompts` broadcasts to the frames of `x`.
    """
    first = weights["prompt_kernel.0.weight"]
    biases = x.graph.constant(first[:, config.width :].T + weights["prompt_kernel.0.bias"])
    hidden = affine(x, first[:, : config.width]) + biases.take(prompts)
    return linear(hidden.op("Relu"), weights, "prompt_kernel.2")


def _feed_forward(x: Value, weights: Weights, layer: str, which: int) -> Value:
    name = f"{layer}.feed_forward{which}"
    x = layer_norm(x, weights, f"{layer}.norm_feed_forward{which}")
    return linear(silu(linear(x, weights, f"{name}.linear1")), weights, f"{name}.linear2", scale=0.5)


def _attention(config: ConformerConfig, weights: Weights, name: str, sinusoids: Array) -> Attention:
    head_width = config.width // config.heads
    scale = head_width**-0.5
    content_bias, position_bias = (weights[f"{name}.pos_bias_{which}"].ravel() for which in "uv")
    query_bias = content_bias + weights.get(f"{name}.linear_q.bias", np.float32(0))
    positions = (weights[f"{name}.linear_pos.weight"] @ sinusoids.T).reshape(config.heads, head_width, -1)
    return Attention(name, scale, query_bias * scale, (position_bias - content_bias) * scale, positions)


def _convolution(
    x: Value, config: ConformerConfig, weights: Weights, layer: int, context: LayerContext
) -> Value:
    name = f"encoder.layers.{layer}.conv"
    x = layer_norm(x, weights, f"encoder.layers.{layer}.norm_conv")
    x = linear(x, weights, f"{name}.pointwise_conv1")
    kernel = weights[f"{name}.depthwise_conv.weight"]
    bias = weights.get(f"{name}.depthwise_conv.bias", np.zeros(config.width, np.float32))
    norm = f"{name}.batch_norm"
    if config.conv_norm == "batch":
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = (bias - weights[f"{norm}.running_mean"]) * gain + weights[f"{norm}.bias"]
        x = context.convolve(layer, x, kernel * gain[:, None, None], bias, activate=True)
    else:
        x = silu(layer_norm(context.convolve(layer, x, kernel, bias, activate=False), weights, norm))
    return linear(x, weights, f"{name}.pointwise_conv2")
