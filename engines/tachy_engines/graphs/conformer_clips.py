"""The FastConformer encoder over whole clips."""

from math import gcd

from tachy_engines.batch_shapes import length_unit
from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.conformer import conformer_layers
from tachy_engines.graphs.layers import valid_mask
from tachy_engines.graphs.mel import clip_features
from tachy_engines.graphs.subsampling import subsample


def encode_clips(
    samples: Value,
    lengths: Value,
    config: ConformerConfig,
    weights: Weights,
    max_samples: int,
    extent: Value | None,
) -> list[Value]:
    """Of `extent` only the shape counts: [at least all rows' frames together, at least the rows].

    With it, the rows must be whole length units long.
    """
    features, frame_counts = clip_features(samples, lengths, config.mel, weights)
    counts = [frame_counts]
    for _ in range(config.subsampling_stages):
        counts.append(_halved(counts[-1], config))
    padding = (2, 1) if config.causal_subsampling else (1, 1)
    if extent is None:
        x = subsample(features, config, weights, padding, lambda stage, size: valid_mask(counts[stage], size))
    else:
        x = _subsample_joined(features, counts, config, weights, padding, extent)
    context = _ClipContext(config, counts[-1], x.size(1), config.frames(max_samples), extent)
    return conformer_layers(x, config, weights, context)


def _halved(frames: Value, config: ConformerConfig) -> Value:
    return frames / 2 + 1 if config.causal_subsampling else (frames + 1) / 2


def _subsample_joined(
    features: Value,
    counts: list[Value],
    config: ConformerConfig,
    weights: Weights,
    padding: tuple[int, int],
    extent: Value,
) -> Value:
    """The rows end to end as one clip, with a masked frame between them that stands in for the padding.

    TensorRT bounds a tensor by the most rows times the longest clip, though no batch has both. This way
    the model's largest tensors are bounded by the batch's frames, and one profile serves every length.
    """
    stages, rows, frames = config.subsampling_stages, features.size(0), features.size(1)
    for _ in range(stages):
        frames = _halved(frames, config)
    stride, total = frames + 1, extent.size(0) + extent.size(1)

    def join(x: Value, length: Value, width: int) -> Value:
        x = x.reshape(-1, width)
        return x.pad([0, 0], [length - x.size(0), 0]).reshape(1, length, width)

    def stage_mask(stage: int, size: Value) -> Value:
        return join(valid_mask(counts[stage], stride * 2 ** (stages - stage)), size, 1).reshape(1, -1)

    features = features.pad([0, 0, 0], [0, stride * 2**stages - features.size(1), 0])
    features = join(features, total * 2**stages, config.mel.bands)
    x = subsample(features, config, weights, padding, stage_mask)
    return x.slice(1, 0, rows * stride).reshape(rows, stride, config.width).slice(1, 0, frames)


class _ClipContext:
    def __init__(
        self, config: ConformerConfig, counts: Value, frames: Value, max_frames: int, extent: Value | None
    ) -> None:
        self.longest_distance = max_frames
        self._rows, self._frames, self._width = counts.size(0), frames, config.width
        self._extent = None if extent is None else extent.size(0)
        whole_units = extent is not None and not config.causal_subsampling  # Causal padding adds a frame.
        self.block = gcd(8, length_unit(config.frame_samples) // config.frame_samples) if whole_units else 1
        self._padding = config.conv_context
        valid = valid_mask(counts, frames)
        self._valid_frames = valid.unsqueeze(2)
        self.visible = valid.unsqueeze(1, 2)

        left, right = config.contexts[0]
        index = counts.graph.count(frames)
        if config.chunked_attention and right >= 0:
            index, left, right = index / (right + 1), left // (right + 1), 0
        distance = index.unsqueeze(0, 1, 3) - index.unsqueeze(0, 1, 2)
        if left >= 0:
            self.visible = self.visible & (distance < left + 1)
        if right >= 0:
            self.visible = self.visible & (distance >= -right)

    def rows(self, x: Value, width: int) -> Value:
        if self._extent is None:
            return x
        return x.slice(0, 0, self._rows * self._frames).reshape(self._rows, self._frames, width)

    def flat(self, x: Value) -> Value:
        if self._extent is None:
            return x
        padded = x.reshape(-1, self._width).pad([0, 0], [self._extent - self._rows * self._frames, 0])
        return padded.reshape(self._extent, self._width)

    def keys_and_values(self, layer: int, keys: Value, values: Value) -> tuple[Value, Value]:
        return keys, values

    def convolution_input(self, layer: int, x: Value) -> tuple[Value, tuple[int, int]]:
        return x.keep(self._valid_frames), self._padding
