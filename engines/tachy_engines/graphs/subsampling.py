"""FastConformer's strided convolutions, rescaled to stay within fp16."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.layers import Array, affine

PREFIX = "encoder.pre_encode"
TARGET_PEAK = 32.0
"""Where a probe's activations are put: 2,000 times below fp16's limit, and far above its floor."""


class Layer(NamedTuple):
    weight: Array
    bias: Array


def subsample(
    features: Value,
    config: ConformerConfig,
    weights: Weights,
    time_padding: tuple[int, int],
    stage_mask: Callable[[int, Value], Value],
) -> Value:
    """[rows, frames, bands] to [rows, fewer frames, width], in fp32.

    `stage_mask(stage, frames)` gives the [rows, frames] that are real after that many stages.
    """
    convolutions, projection, gain = _rescaled_layers(config, weights)
    band_padding = _band_padding(config)
    pads = [time_padding[0], band_padding[0], time_padding[1], band_padding[1]]

    def strided(x: Value, layer: Layer, groups: int) -> Value:
        return x.op("Conv", *layer, kernel_shape=[3, 3], strides=[2, 2], pads=pads, group=groups)

    x = strided(features.cast(features.graph.dtype).unsqueeze(1), convolutions[0], 1).op("Relu")
    for stage in range(1, config.subsampling_stages):
        # Without the mask, padding would leak in through the biases.
        x = x.keep(stage_mask(stage, x.size(2)).unsqueeze(1, 3))
        x = strided(x, convolutions[2 * stage - 1], config.subsampling_channels)
        x = x.op("Conv", *convolutions[2 * stage], kernel_shape=[1, 1]).op("Relu")

    # Channels go last, as they lie in the GPU's memory; the projection's columns follow.
    weight = projection.weight.reshape(config.width, config.subsampling_channels, -1).transpose(0, 2, 1)
    x = affine(x.transpose(0, 2, 3, 1).reshape(0, 0, weight[0].size), weight, projection.bias)
    return x.cast(np.float32) * (gain * (config.width**0.5 if config.scale_input else 1.0))


def _band_padding(config: ConformerConfig) -> tuple[int, int]:
    return (2, 1) if config.causal_subsampling else (1, 1)


def _rescaled_layers(config: ConformerConfig, weights: Weights) -> tuple[list[Layer], Layer, float]:
    """The layers with their outputs scaled by powers of two, and the factor that undoes it at the end.

    Trained weights drive these activations past 65,504. Convolutions and ReLU commute with a positive
    scale, so each layer takes the one that brings a probe's peak to TARGET_PEAK.
    """
    names = ["conv.0"]
    for stage in range(1, config.subsampling_stages):
        names += [f"conv.{3 * stage - 1}", f"conv.{3 * stage}"]
    probe = np.random.default_rng(0).normal(0 if config.mel.normalize else -8, 3, (1, 32, config.mel.bands))
    layers, scale = [], 1.0
    for name in [*names, "out"]:
        layer = Layer(weights[f"{PREFIX}.{name}.weight"], weights[f"{PREFIX}.{name}.bias"])
        probe = _apply(layer, probe, _band_padding(config))
        peak = float(np.abs(probe).max())
        new_scale = 2.0 ** round(np.log2(TARGET_PEAK / peak)) if 0 < peak < np.inf else scale
        layers.append(Layer(layer.weight * (new_scale / scale), layer.bias * new_scale))
        scale = new_scale
        if name == "conv.0" or layer.weight.shape[2:] == (1, 1):
            probe = np.maximum(probe, 0)
    return layers[:-1], layers[-1], 1 / scale


def _apply(layer: Layer, image: np.ndarray, padding: tuple[int, int]) -> np.ndarray:
    """One layer, before its activation, on [channels, frames, bands]."""
    if layer.weight.ndim == 2:
        return image.transpose(1, 0, 2).reshape(image.shape[1], -1) @ layer.weight.T + layer.bias
    if layer.weight.shape[2:] == (1, 1):
        return np.tensordot(layer.weight[:, :, 0, 0], image, 1) + layer.bias[:, None, None]
    patches = sliding_window_view(np.pad(image, [(0, 0), padding, padding]), (3, 3), (1, 2))[:, ::2, ::2]
    return (patches * layer.weight[:, None]).sum((3, 4)) + layer.bias[:, None, None]
