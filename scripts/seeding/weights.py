"""Models of any shape with random weights, for tests and benchmarks. They hear nothing.

Only exactly rounded arithmetic is used, so that a seed gives the same weights on every machine.
"""

import itertools
import math
import os
import string
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.front_end import front_end_weights
from tachy_engines.checkpoints.layout import EMBEDDING, weight_shapes
from tachy_engines.config import ConformerConfig, ModelConfig
from tachy_engines.vocabulary import CHARACTERS, WORD_MARK, Vocabulary

_BRANCH_ENDS = ("linear2", "linear_out", "pointwise_conv2", "out_proj", "output_dense")
_LOGIT_GAIN = 3.0


def seeded_checkpoint(config: ModelConfig, seed: int) -> Checkpoint:
    return assemble(
        f"seeded-{seed}", config, seeded_weights(config, seed), seeded_vocabulary(config.head.blank)
    )


def seeded_weights(config: ModelConfig, seed: int) -> dict[str, NDArray[np.float32]]:
    """Every trained tensor is random, scaled so that frames stay distinct and tokens vary."""
    shapes = weight_shapes(config)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        tensors = pool.map(lambda name: _tensor(config, seed, name, shapes[name]), shapes)
        weights = dict(zip(shapes, tensors, strict=True))
    if isinstance(config.encoder, ConformerConfig):
        weights |= front_end_weights(config.encoder.mel)
        if not config.encoder.mel.normalize:
            # Where the convolutions meet their padding, raw log-mels leave a large constant.
            by_band = (config.encoder.width, config.encoder.subsampling_channels, -1)
            weights["encoder.pre_encode.out.weight"].reshape(by_band)[..., [0, -1]] *= np.float32(1 / 32)
    blank = config.head.blank
    weights[EMBEDDING][blank] = 0
    # Blank is a steady threshold, which the best of all the pieces passes now and then.
    weights["joint.out.weight"][blank] *= np.float32(0.25)
    best_piece = NormalDist().inv_cdf(0.5 ** (1 / blank))
    weights["joint.out.bias"][blank] = round(0.58 * _LOGIT_GAIN * (best_piece + 0.6), 2)
    return weights


def seeded_vocabulary(size: int) -> Vocabulary:
    """The starter's characters, then punctuation, then ever longer runs of letters."""

    def pieces() -> Iterator[str]:
        yield from (*CHARACTERS, ".", ",")
        for length in itertools.count(1):
            for letters in map("".join, itertools.product(string.ascii_lowercase, repeat=length)):
                yield WORD_MARK + letters
                if length > 1:
                    yield letters

    return Vocabulary(tuple(itertools.islice(pieces(), size)))


def _tensor(config: ModelConfig, seed: int, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    generator = np.random.Generator(np.random.PCG64([seed, zlib.crc32(name.encode())]))
    values = generator.random(shape, np.float32)
    values -= np.float32(0.5)
    fan_in = math.prod(shape[1:])
    if fan_in > 1 and name.startswith(("encoder.pre_encode.", "prompt_kernel.2.", "joint.out.")):
        # Rows that sum to zero ignore the constant that a ReLU or a logarithm leaves. This sum is exact.
        sums = values.sum(axis=tuple(range(1, len(shape))), dtype=np.float64, keepdims=True)
        values -= (sums / fan_in).astype(np.float32)
    mean, deviation = _distribution(config, name, shape)
    values *= np.float32(deviation * math.sqrt(12))
    values += np.float32(mean)
    return values


def _distribution(config: ModelConfig, name: str, shape: tuple[int, ...]) -> tuple[float, float]:
    """The mean and the deviation."""
    layer, _, kind = name.rpartition(".")
    encoder = config.encoder
    if kind in ("running_var", "weight_g"):
        return 1.0, 0.2
    if kind in ("pos_bias_u", "pos_bias_v", "running_mean"):
        return 0.0, 0.3
    if name == EMBEDDING:
        return 0.0, 1.0
    if kind == "weight" and len(shape) == 1:
        return 1.0, 0.15 / math.sqrt(encoder.layers)
    gain = 1.0
    if layer.endswith(_BRANCH_ENDS) or layer.endswith("norm_out"):
        gain = 0.8 / math.sqrt(encoder.layers)
    elif layer.startswith("encoder.pre_encode.") and isinstance(encoder, ConformerConfig):
        gain = 1.25
        if layer.endswith("out") and encoder.scale_input:
            gain /= math.sqrt(encoder.width)
    elif "feature_extractor" in layer or kind.startswith("weight_ih") or layer == "joint.pred":
        gain = 2.0
    elif layer == "prompt_kernel.0" and isinstance(encoder, ConformerConfig):
        gain = 1.7 * math.sqrt(1 + encoder.prompt_count / encoder.width)
    elif layer == "joint.out":
        gain = _LOGIT_GAIN
    return 0.0, gain * (0.05 if len(shape) == 1 else 1 / math.sqrt(math.prod(shape[1:])))
