"""The encoder graph of any model family."""

import numpy as np

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ModelConfig, Wav2Vec2Config
from tachy_engines.graphs import wav2vec2
from tachy_engines.graphs.builder import Arithmetic, Graph
from tachy_engines.graphs.conformer import apply_prompt
from tachy_engines.graphs.conformer_clips import encode_clips
from tachy_engines.graphs.layers import linear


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
    matrix products run over as many frames as the input of that name is long: TensorRT-RTX has kernels a
    third faster for a size that it knows when it builds.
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
        size = graph.input("extent", np.int32, ["extent"]).size(0) if extent else None
        x = encode_clips(samples, lengths, config, weights, max_samples, size)
        if config.prompt_count:
            x = apply_prompt(x, graph.input("prompts", np.int32, ["rows"]), config, weights)
    if frozen:
        graph.output("encoded", x, ["rows", "frames", config.width])
    else:
        width = checkpoint.config.head.joint_width
        graph.output("encoded", linear(x, weights, "joint.enc"), ["rows", "frames", width])
    return graph


def output_frames(config: ModelConfig, samples: int, *, frozen: bool = False) -> int:
    if frozen and isinstance(config.encoder, Wav2Vec2Config):
        return config.encoder.feature_frames(samples)
    return config.encoder.frames(samples)


def largest_tensor_bytes(config: ModelConfig, samples: int, item_bytes: int) -> int:
    """For one row: the first convolution's output or, in a very long clip, the attention scores."""
    encoder = config.encoder
    if isinstance(encoder, Wav2Vec2Config):
        first = 4 * encoder.conv_channels * (samples // encoder.conv_strides[0])
        return max(first, item_bytes * encoder.heads * encoder.feature_frames(samples) ** 2)
    image = (samples // encoder.mel.hop // 2 + 1) * (encoder.mel.bands // 2 + encoder.causal_subsampling)
    scores = 2 * encoder.heads * encoder.frames(samples) ** 2
    return max(item_bytes * max(encoder.subsampling_channels * image, scores), 16 * samples)
