"""What a model is, apart from its weights."""

import math
from dataclasses import dataclass, field
from typing import Literal

SAMPLE_RATE = 16_000


@dataclass(frozen=True)
class MelConfig:
    bands: int
    normalize: bool
    """Whether each band gets zero mean and unit deviation over the clip."""
    fft_size: int = 512
    window_size: int = 400
    hop: int = 160
    preemphasis: float = 0.97
    log_guard: float = 2.0**-24

    @property
    def window_lead(self) -> int:
        """How many samples before its centre a frame's window starts."""
        return self.fft_size // 2 - (self.fft_size - self.window_size) // 2


@dataclass(frozen=True)
class ConformerConfig:
    """A FastConformer encoder with its log-mel front end."""

    mel: MelConfig
    layers: int
    width: int
    heads: int
    feed_forward_width: int
    subsampling_channels: int
    linear_bias: bool
    scale_input: bool
    subsampling_stages: int = 3
    """Each stage halves time."""
    causal_subsampling: bool = False
    conv_context: tuple[int, int] = (4, 4)
    """Frames before and after that the depthwise convolution reads."""
    conv_norm: Literal["batch", "layer"] = "batch"
    contexts: tuple[tuple[int, int], ...] = ((-1, -1),)
    """The (left, right) attention contexts it was trained for; -1 is no limit. The first is in use."""
    chunked_attention: bool = False
    prompt_count: int = 0
    """Width of the one-hot language prompt; 0 without one."""
    prompts: dict[str, int] = field(default_factory=dict)

    @property
    def frame_samples(self) -> int:
        return self.mel.hop << self.subsampling_stages

    @property
    def attention_reach(self) -> tuple[int, int, int]:
        """The frames in a chunk, and the chunks that one sees to its left and right; -1 is no limit."""
        left, right = self.contexts[0]
        if self.chunked_attention and right >= 0:
            return right + 1, left // (right + 1), 0
        return 1, left, right

    def frames(self, samples: int) -> int:
        length = samples // self.mel.hop
        return self.halved(length, self.subsampling_stages) if length else 0

    def halved(self, size: int, stages: int) -> int:
        """What so many stages of subsampling leave, of frames or of bands."""
        for _ in range(stages):
            size = size // 2 + 1 if self.causal_subsampling else (size + 1) // 2
        return size


@dataclass(frozen=True)
class Wav2Vec2Config:
    """A wav2vec 2.0 encoder under a convolutional adapter that halves its frame rate."""

    layers: int = 12
    width: int = 768
    heads: int = 12
    feed_forward_width: int = 3072
    conv_channels: int = 512
    conv_kernels: tuple[int, ...] = (10, 3, 3, 3, 3, 2, 2)
    conv_strides: tuple[int, ...] = (5, 2, 2, 2, 2, 2, 2)
    position_kernel: int = 128
    position_groups: int = 16
    adapter_width: int = 256
    adapter_kernel: int = 5
    adapter_blocks: int = 2

    @property
    def frame_samples(self) -> int:
        return 2 * math.prod(self.conv_strides)

    def feature_frames(self, samples: int) -> int:
        """Frames before the adapter."""
        for kernel, stride in zip(self.conv_kernels, self.conv_strides, strict=True):
            samples = max(0, (samples - kernel) // stride + 1)
        return samples

    def frames(self, samples: int) -> int:
        return (self.feature_frames(samples) + 1) // 2


@dataclass(frozen=True)
class HeadConfig:
    """The predictor and the joint."""

    blank: int
    """The blank token, which follows the last piece of the vocabulary."""
    predictor_width: int
    predictor_layers: int
    joint_width: int
    durations: tuple[int, ...] = ()
    """The frame advances that a TDT joint chooses among; none for RNN-T."""
    max_symbols: int = 10
    """The most tokens that one frame may emit."""

    @property
    def outputs(self) -> int:
        return self.blank + 1 + len(self.durations)


@dataclass(frozen=True)
class ModelConfig:
    encoder: ConformerConfig | Wav2Vec2Config
    head: HeadConfig

    @property
    def frame_seconds(self) -> float:
        return self.encoder.frame_samples / SAMPLE_RATE

    @property
    def prompts(self) -> dict[str, int]:
        """Empty for a model that cannot be told the language."""
        return self.encoder.prompts if isinstance(self.encoder, ConformerConfig) else {}
