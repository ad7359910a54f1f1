"""The starter's encoder: wav2vec 2.0 and its adapter."""

import numpy as np

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import Wav2Vec2Config
from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.layers import (
    MASKED_SCORE,
    attend,
    centre,
    layer_norm,
    linear,
    project_keys,
    split_heads,
    valid_mask,
)


def encode_waveform(
    samples: Value, lengths: Value, config: Wav2Vec2Config, weights: Weights
) -> tuple[Value, Value]:
    """[rows, frames, width], and how many frames each row has."""
    x, counts = _convolve_waveform(samples, lengths, config, weights)
    x = layer_norm(x, weights, "wav2vec2.feature_projection.layer_norm")
    valid = valid_mask(counts, x.size(1))
    x = linear(x, weights, "wav2vec2.feature_projection.projection").keep(valid.unsqueeze(2))
    x = layer_norm(x + _positions(x, config, weights), weights, "wav2vec2.encoder.layer_norm")

    bias = x.graph.constant(0).keep(valid.unsqueeze(1, 2), MASKED_SCORE)
    scale = (config.width // config.heads) ** -0.5
    for layer in range(config.layers):
        name = f"wav2vec2.encoder.layers.{layer}"
        projections = (
            linear(x, weights, f"{name}.attention.q_proj", scale),
            project_keys(x, weights, f"{name}.attention.k_proj"),
            linear(x, weights, f"{name}.attention.v_proj"),
        )
        queries, keys, values = (split_heads(part, config.heads, config.width) for part in projections)
        mixed = attend(queries, keys, values, bias, config.width)
        x = layer_norm(
            x + linear(mixed, weights, f"{name}.attention.out_proj"), weights, f"{name}.layer_norm"
        )
        hidden = linear(x, weights, f"{name}.feed_forward.intermediate_dense").op("Gelu")
        x = x + linear(hidden, weights, f"{name}.feed_forward.output_dense")
        x = layer_norm(x, weights, f"{name}.final_layer_norm")
    return x, counts


def adapt(x: Value, counts: Value, config: Wav2Vec2Config, weights: Weights) -> Value:
    def convolve(x: Value, counts: Value, name: str, stride: int) -> Value:
        x = x.keep(valid_mask(counts, x.size(2)).unsqueeze(1))
        kernel, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return x.op("Conv", kernel, bias, strides=[stride], pads=[config.adapter_kernel // 2] * 2).op("Gelu")

    x = convolve(layer_norm(x, weights, "adapter.norm").transpose(0, 2, 1), counts, "adapter.conv", 2)
    for block in range(config.adapter_blocks):
        x = x + convolve(x, (counts + 1) / 2, f"adapter.blocks.{block}", 1)
    return x.transpose(0, 2, 1)


def _normalize_over_time(x: Value, counts: Value, epsilon: float) -> Value:
    """Over each row's own length, or a clip's text would depend on its batch."""
    count = counts.cast(np.float32).unsqueeze(1, 2)
    centred, squares = centre(x, valid_mask(counts, x.size(2)).unsqueeze(1), count, axis=2)
    return centred / (squares / count.op("Max", 1) + epsilon).op("Sqrt")


def _convolve_waveform(
    samples: Value, counts: Value, config: Wav2Vec2Config, weights: Weights
) -> tuple[Value, Value]:
    x = _normalize_over_time(samples.unsqueeze(1), counts, 1e-7)
    for index, (kernel, stride) in enumerate(zip(config.conv_kernels, config.conv_strides, strict=True)):
        name = f"wav2vec2.feature_extractor.conv_layers.{index}"
        x = x.op("Conv", weights[f"{name}.conv.weight"], strides=[stride])
        counts = (counts + (stride - kernel)).op("Max", 0) / stride
        if index == 0:
            x = _normalize_over_time(x, counts, 1e-5) * weights[f"{name}.layer_norm.weight"][:, None]
            x = (x + weights[f"{name}.layer_norm.bias"][:, None]).cast(x.graph.dtype)
        x = x.op("Gelu")
    return x.transpose(0, 2, 1), counts


def _positions(x: Value, config: Wav2Vec2Config, weights: Weights) -> Value:
    name = "wav2vec2.encoder.pos_conv_embed.conv"
    direction = weights[f"{name}.weight_v"]
    kernel = weights[f"{name}.weight_g"] * direction / np.sqrt((direction**2).sum((0, 1), keepdims=True))
    pads = [config.position_kernel // 2, (config.position_kernel - 1) // 2]
    x = x.transpose(0, 2, 1).op(
        "Conv", kernel, weights[f"{name}.bias"], pads=pads, group=config.position_groups
    )
    return x.op("Gelu").transpose(0, 2, 1)
