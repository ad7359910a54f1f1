"""The encoder graph of any model family."""

from collections.abc import Sequence

import numpy as np

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ConformerConfig, ModelConfig, Wav2Vec2Config
from tachy_engines.graphs import wav2vec2
from tachy_engines.graphs.builder import Arithmetic, Graph, Value
from tachy_engines.graphs.conformer import apply_prompt
from tachy_engines.graphs.conformer_clips import encode_clips
from tachy_engines.graphs.layers import linear
from tachy_engines.graphs.speaker_head import speaker_vectors
from tachy_engines.speakers import head_for


def encoder_graph(
    checkpoint: Checkpoint, arithmetic: Arithmetic, max_samples: int, *, frozen: bool = False
) -> Graph:
    """`samples`, `lengths` and, where the model has them, `prompts` to `encoded`: the joint's input.

    A model with a speaker head also gives `voices`. With `frozen` the graph stops before the layers that
    adaptation trains.
    """
    config, weights = checkpoint.config.encoder, checkpoint.weights
    graph = Graph("encoder", arithmetic)
    samples = graph.input("samples", np.float32, ["rows", "samples"])
    lengths = graph.input("lengths", np.int32, ["rows"])
    if isinstance(config, Wav2Vec2Config):
        x, counts = wav2vec2.encode_waveform(samples, lengths, config, weights)
        layers = [x if frozen else wav2vec2.adapt(x, counts, config, weights)]
    else:
        layers = encode_clips(samples, lengths, config, weights, max_samples)
    x = layers[-1]
    if isinstance(config, ConformerConfig) and config.prompt_count:
        x = apply_prompt(x, graph.input("prompts", np.int32, ["rows"]).unsqueeze(1), config, weights)
    add_outputs(x, layers, checkpoint, ["rows", "frames"], frozen=frozen)
    return graph


def add_outputs(
    x: Value, layers: Sequence[Value], checkpoint: Checkpoint, axes: Sequence[str], *, frozen: bool
) -> None:
    if frozen:
        x.graph.output("encoded", x, [*axes, checkpoint.config.encoder.width])
        return
    width = checkpoint.config.head.joint_width
    x.graph.output("encoded", linear(x, checkpoint.weights, "joint.enc"), [*axes, width])
    if head := head_for(checkpoint):
        x.graph.output("voices", speaker_vectors([layers[n] for n in head.layers], head), [*axes, head.width])


def output_frames(config: ModelConfig, samples: int, *, frozen: bool = False) -> int:
    if frozen and isinstance(config.encoder, Wav2Vec2Config):
        return config.encoder.feature_frames(samples)
    return config.encoder.frames(samples)


def _first_stage_bytes(config: ModelConfig, samples: int, item_bytes: int) -> int:
    """The first convolution's output: the largest tensor, but for the attention of a very long clip."""
    encoder = config.encoder
    if isinstance(encoder, Wav2Vec2Config):
        return 4 * encoder.conv_channels * (samples // encoder.conv_strides[0])
    image = (samples // encoder.mel.hop // 2 + 1) * (encoder.mel.bands // 2 + encoder.causal_subsampling)
    return item_bytes * encoder.subsampling_channels * image


def largest_tensor_bytes(config: ModelConfig, samples: int, item_bytes: int) -> int:
    """For one row."""
    encoder = config.encoder
    first = _first_stage_bytes(config, samples, item_bytes)
    if isinstance(encoder, Wav2Vec2Config):
        return max(first, item_bytes * encoder.heads * encoder.feature_frames(samples) ** 2)
    return max(first, item_bytes * 2 * encoder.heads * encoder.frames(samples) ** 2, 16 * samples)
