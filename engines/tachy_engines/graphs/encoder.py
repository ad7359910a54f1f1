"""The encoder graph of any model family."""

import numpy as np

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ModelConfig, Wav2Vec2Config
from tachy_engines.graphs import wav2vec2
from tachy_engines.graphs.builder import Arithmetic, Graph
from tachy_engines.graphs.conformer import apply_prompt
from tachy_engines.graphs.conformer_clips import encode_clips
from tachy_engines.graphs.layers import linear
from tachy_engines.graphs.speaker_head import speaker_vectors
from tachy_engines.speakers import head_for


def encoder_graph(
    checkpoint: Checkpoint,
    arithmetic: Arithmetic,
    max_samples: int,
    *,
    frozen: bool = False,
    extent: bool = False,
) -> Graph:
    """`samples`, `lengths` and, where the model has them, `prompts` to `encoded`: the joint's input.

    With `frozen` it stops before the layers that adaptation trains. With `extent` a FastConformer's
    matrix products take their sizes from the input of that name: TensorRT-RTX has kernels a third faster
    for a size that it knows when it builds.
    """
    config, weights = checkpoint.config.encoder, checkpoint.weights
    graph = Graph("encoder", arithmetic)
    samples = graph.input("samples", np.float32, ["rows", "samples"])
    lengths = graph.input("lengths", np.int32, ["rows"])
    if isinstance(config, Wav2Vec2Config):
        x, counts = wav2vec2.encode_waveform(samples, lengths, config, weights)
        if not frozen:
            x = wav2vec2.adapt(x, counts, config, weights)
    else:
        sizes = graph.input("extent", np.int32, ["extent", "gaps"]) if extent else None
        layers = encode_clips(samples, lengths, config, weights, max_samples, sizes)
        x = layers[-1]
        if config.prompt_count:
            x = apply_prompt(x, graph.input("prompts", np.int32, ["rows"]), config, weights)
    if frozen:
        graph.output("encoded", x, ["rows", "frames", config.width])
    else:
        width = checkpoint.config.head.joint_width
        graph.output("encoded", linear(x, weights, "joint.enc"), ["rows", "frames", width])
        if head := head_for(checkpoint):
            voices = speaker_vectors([layers[n] for n in head.layers], head)
            graph.output("voices", voices, ["rows", "frames", head.width])
    return graph


def output_frames(config: ModelConfig, samples: int, *, frozen: bool = False) -> int:
    if frozen and isinstance(config.encoder, Wav2Vec2Config):
        return config.encoder.feature_frames(samples)
    return config.encoder.frames(samples)


def first_stage_bytes(config: ModelConfig, samples: int, item_bytes: int) -> int:
    """The first convolution's output: the largest tensor, but for the attention of a very long clip."""
    encoder = config.encoder
    if isinstance(encoder, Wav2Vec2Config):
        return 4 * encoder.conv_channels * (samples // encoder.conv_strides[0])
    image = (samples // encoder.mel.hop // 2 + 1) * (encoder.mel.bands // 2 + encoder.causal_subsampling)
    return item_bytes * encoder.subsampling_channels * image


def largest_tensor_bytes(config: ModelConfig, samples: int, item_bytes: int, *, extent: bool = False) -> int:
    """For one row. With `extent` the first stage is left out, as its size then goes by the whole batch."""
    encoder = config.encoder
    first = 0 if extent else first_stage_bytes(config, samples, item_bytes)
    if isinstance(encoder, Wav2Vec2Config):
        return max(first, item_bytes * encoder.heads * encoder.feature_frames(samples) ** 2)
    return max(first, item_bytes * 2 * encoder.heads * encoder.frames(samples) ** 2, 16 * samples)
