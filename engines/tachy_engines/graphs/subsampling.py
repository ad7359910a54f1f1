"""FastConformer's strided convolutions, rescaled to stay within fp16."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.builder import TO_END, Value, concat
from tachy_engines.graphs.layers import Array, affine

PREFIX = "encoder.pre_encode"
TARGET_PEAK = 32.0
"""Where a probe's activations are put: 2,000 times below fp16's limit, and far above its floor."""
PATCH = 16
CHANNELS_AT_ONCE = 32
"""On a CPU. Channels do not mix before the first pointwise layer, so the largest tensor is never whole."""

StageMask = Callable[[int, Value], Value]


class Layer(NamedTuple):
    weight: Array
    bias: Array


def subsample(
    features: Value,
    config: ConformerConfig,
    weights: Weights,
    time_padding: tuple[int, int],
    stage_mask: StageMask,
) -> Value:
    """[rows, frames, bands] to [rows, fewer frames, width], in fp32.

    `stage_mask(stage, frames)` gives the [rows, frames] that are real after that many stages.
    """
    convolutions, projection, gain = rescaled_layers(config, weights)
    convolve = _as_convolutions if features.graph.native_convolutions else _as_products
    x = convolve(features.cast(features.graph.dtype), convolutions, config, time_padding, stage_mask)
    return project(x.reshape(0, 0, projection.weight.shape[1]), projection, gain, config)


def project(x: Value, projection: Layer, gain: float, config: ConformerConfig) -> Value:
    """From a frame's bands, each with its channels, to the model's width and scale."""
    weight = projection.weight.reshape(config.width, config.subsampling_channels, -1).transpose(0, 2, 1)
    x = affine(x, weight, projection.bias)
    return x.cast(np.float32) * (gain * (config.width**0.5 if config.scale_input else 1.0))


def _as_convolutions(
    features: Value,
    convolutions: list[Layer],
    config: ConformerConfig,
    time_padding: tuple[int, int],
    stage_mask: StageMask,
) -> Value:
    """[rows, frames, bands, channels].

    The first stage's mask is a second input channel, which drives the ReLU to zero on padding. That
    spares a pass over the largest tensor of the model.
    """
    before, after = zip(time_padding, _band_padding(config), strict=True)
    x = features.pad([0, *before], [0, *after]).unsqueeze(1)
    frames = x.size(2)
    padding = x.graph.constant(0).keep(stage_mask(1, (frames - 1) / 2), 1).unsqueeze(2)
    flags = concat([padding, padding], 2).reshape(0, -1).pad([0, 0], [0, 2]).slice(1, 0, frames)
    x = concat([x, flags.unsqueeze(1, 3).op("Expand", x.op("Shape", dtype=np.int64))], 1)
    kernel = np.pad(convolutions[0].weight, [(0, 0), (0, 1), (0, 0), (0, 0)])
    kernel[:, 1, 0, 0] = -1e30

    def halve(x: Value, weight: Array, bias: Array) -> Value:
        return x.op("Conv", weight, bias, strides=[2, 2], pads=[*before, *after], group=len(bias))

    def first_stages(channels: slice) -> Value:
        y = x.op("Conv", kernel[channels], convolutions[0].bias[channels], strides=[2, 2]).op("Relu")
        return halve(y, *(part[channels] for part in convolutions[1])) if len(convolutions) > 1 else y

    starts = range(0, len(kernel), CHANNELS_AT_ONCE)
    x = concat([first_stages(slice(start, start + CHANNELS_AT_ONCE)) for start in starts], 1)
    for stage in range(1, config.subsampling_stages):
        depthwise, pointwise = convolutions[2 * stage - 1 : 2 * stage + 1]
        if stage > 1:
            x = halve(x * stage_mask(stage, x.size(2)).cast(x.dtype).unsqueeze(1, 3), *depthwise)
        x = x.op("Conv", *pointwise).op("Relu")
    return x.transpose(0, 2, 3, 1)


def _as_products(
    features: Value,
    convolutions: list[Layer],
    config: ConformerConfig,
    time_padding: tuple[int, int],
    stage_mask: StageMask,
) -> Value:
    """[rows, frames, bands, channels]."""
    band_padding = _band_padding(config)
    x = _first_convolution(features, convolutions[0], config, time_padding, stage_mask)
    for stage in range(1, config.subsampling_stages):
        depthwise, pointwise = convolutions[2 * stage - 1 : 2 * stage + 1]
        # Without the mask, padding would leak in through the biases. The first stage has had its own.
        mask = stage_mask(stage, x.size(1)) if stage > 1 else None
        x = affine(_depthwise(x, depthwise, time_padding, band_padding, mask), *pointwise).op("Relu")
    return x


def _taps(x: Value, axis: int) -> list[Value]:
    """What each of a kernel's three positions reads, at stride 2."""
    return [x.slice(axis, tap, tap - 2 or TO_END, 2) for tap in range(3)]


def _first_convolution(
    features: Value,
    layer: Layer,
    config: ConformerConfig,
    time_padding: tuple[int, int],
    stage_mask: StageMask,
) -> Value:
    """[rows, frames, bands, channels], as two matrix products: one picks each patch, one convolves it.

    A patch's tenth entry is 1 on padding, where its weight drives the ReLU to zero. That spares a pass
    over the largest tensor of the model.
    """
    bands, before = config.mel.bands, _band_padding(config)[0]
    new_bands = (bands + sum(_band_padding(config)) - 1) // 2
    picks = np.zeros((3, bands, new_bands, PATCH), np.float32)
    for frame, tap, band in np.ndindex(3, 3, new_bands):
        if 0 <= (source := 2 * band + tap - before) < bands:
            picks[frame, source, band, 3 * frame + tap] = 1
    rows = concat(_taps(features.pad([0, time_padding[0], 0], [0, time_padding[1], 0]), 1), 2)
    flags = features.graph.constant(np.tile(np.arange(PATCH) == 9, new_bands))
    real = stage_mask(1, rows.size(1)).unsqueeze(2)
    patches = (rows @ picks.reshape(3 * bands, -1)).keep(real, flags).reshape(0, 0, new_bands, PATCH)
    kernel = np.zeros((len(layer.weight), PATCH), np.float32)
    kernel[:, :9], kernel[:, 9] = layer.weight.reshape(-1, 9), -2 * np.abs(layer.bias) - 1
    return affine(patches, kernel, layer.bias).op("Relu")


def _depthwise(
    x: Value, layer: Layer, time_padding: tuple[int, int], band_padding: tuple[int, int], mask: Value | None
) -> Value:
    """As nine products, which TensorRT fuses into one pass that is twice as fast as its own convolution."""
    before, after = zip(time_padding, band_padding, strict=True)
    total = x.graph.constant(layer.bias)
    masks = _tap_masks(mask.cast(x.dtype), time_padding, len(layer.bias)) if mask else None
    for frame, row in enumerate(_taps(x.pad([0, *before, 0], [0, *after, 0]), 1)):
        first, second, third = (
            tap * layer.weight[:, 0, frame, band] for band, tap in enumerate(_taps(row, 2))
        )
        part = first + second + third
        total = (part * masks[frame].unsqueeze(2) if masks else part) + total
    return total


def _tap_masks(mask: Value, padding: tuple[int, int], channels: int) -> list[Value]:
    """[rows, frames, channels] for each of a kernel's three frames.

    A matrix product spreads them over the channels. TensorRT would fuse a plain broadcast into the
    convolution, with all that makes the mask, and then that pass takes several times as long.
    """
    taps = [tap.unsqueeze(2) for tap in _taps(mask.pad([0, padding[0]], [0, padding[1]]), 1)]
    return (concat(taps, 2).pad([0, 0, 0], [0, 0, 5]) @ np.repeat(np.eye(8, 3), channels, 1)).split(2, 3)


def _band_padding(config: ConformerConfig) -> tuple[int, int]:
    return (2, 1) if config.causal_subsampling else (1, 1)


def rescaled_layers(config: ConformerConfig, weights: Weights) -> tuple[list[Layer], Layer, float]:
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
