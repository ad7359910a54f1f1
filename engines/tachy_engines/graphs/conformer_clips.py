"""The FastConformer encoder over whole clips."""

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
) -> Value:
    """`extent` is how many frames the matrix products take, all rows' together and padded."""
    features, frame_counts = clip_features(samples, lengths, config.mel, weights)
    counts = [frame_counts]
    for _ in range(config.subsampling_stages):
        counts.append(counts[-1] / 2 + 1 if config.causal_subsampling else (counts[-1] + 1) / 2)
    padding = (2, 1) if config.causal_subsampling else (1, 1)
    x = subsample(features, config, weights, padding, lambda stage, size: valid_mask(counts[stage], size))
    context = _ClipContext(config, counts[-1], x.size(1), config.frames(max_samples), extent)
    return conformer_layers(x, config, weights, context)


class _ClipContext:
    def __init__(
        self, config: ConformerConfig, counts: Value, frames: Value, max_frames: int, extent: Value | None
    ) -> None:
        self.longest_distance = max_frames
        self._rows, self._frames, self._extent, self._width = counts.size(0), frames, extent, config.width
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
