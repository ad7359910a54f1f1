"""The FastConformer encoder over whole clips, one to a row."""

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ConformerConfig
from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.conformer import conformer_layers
from tachy_engines.graphs.conformer_rows import RowContext
from tachy_engines.graphs.layers import valid_mask
from tachy_engines.graphs.mel import clip_features
from tachy_engines.graphs.subsampling import subsample


def encode_clips(
    samples: Value, lengths: Value, config: ConformerConfig, weights: Weights, max_samples: int
) -> list[Value]:
    """Each layer's output."""
    features, frame_counts = clip_features(samples, lengths, config.mel, weights)
    counts = [frame_counts]
    for _ in range(config.subsampling_stages):
        counts.append(counts[-1] / 2 + 1 if config.causal_subsampling else (counts[-1] + 1) / 2)
    padding = (2, 1) if config.causal_subsampling else (1, 1)
    x = subsample(features, config, weights, padding, lambda stage, size: valid_mask(counts[stage], size))
    context = _ClipContext(config, weights, counts[-1], x.size(1), config.frames(max_samples))
    return conformer_layers(x, config, weights, context)


class _ClipContext(RowContext):
    def __init__(
        self, config: ConformerConfig, weights: Weights, counts: Value, frames: Value, max_frames: int
    ) -> None:
        super().__init__(config, weights)
        self.longest_distance = max_frames
        valid = valid_mask(counts, frames)
        self._valid_frames = valid.unsqueeze(2)
        self.visible = valid.unsqueeze(1, 2)

        chunk, left, right = config.attention_reach
        index = counts.graph.count(frames) / chunk
        distance = index.unsqueeze(0, 1, 3) - index.unsqueeze(0, 1, 2)
        if left >= 0:
            self.visible = self.visible & (distance < left + 1)
        if right >= 0:
            self.visible = self.visible & (distance >= -right)

    def keys_and_values(self, layer: int, keys: Value, values: Value) -> tuple[Value, Value]:
        return keys, values

    def convolution_input(self, layer: int, x: Value) -> tuple[Value, tuple[int, int]]:
        return x.keep(self._valid_frames), self.config.conv_context
