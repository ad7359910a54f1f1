"""A speaker head's weights, the encoder that they belong to, and their file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.tensors import read_safetensors
from tachy_engines.config import ConformerConfig
from tachy_engines.errors import ModelError

VERSION = 1
MARK_TENSORS = ("conv.depthwise_conv.weight", "self_attn.pos_bias_u", "norm_out.bias")
MARK_LENGTH = 64
MARK_TOLERANCE = 0.005
"""Relative. Storing weights as bfloat16 moves them by less."""

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class SpeakerHead:
    """Dense layers with SiLU between them, applied to each frame on its own."""

    layers: tuple[int, ...]
    """The conformer layers, counted from 0, whose outputs it reads side by side."""
    dense: tuple[tuple[Floats, Floats], ...]
    """Each layer's weight [outputs, inputs] and bias."""
    marks: Floats
    """From `encoder_marks`, for the encoder that it was trained on."""

    @property
    def width(self) -> int:
        return len(self.dense[-1][1])

    @cached_property
    def fingerprint(self) -> str:
        parts = [repr(self.layers).encode(), *(part.tobytes() for layer in self.dense for part in layer)]
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def fits(self, checkpoint: Checkpoint) -> bool:
        """Whether the layers that it reads are those it was trained on, in whatever precision."""
        config = checkpoint.config.encoder
        if not isinstance(config, ConformerConfig) or max(self.layers) >= config.layers:
            return False
        if self.dense[0][0].shape[1] != len(self.layers) * config.width:
            return False
        errors = np.linalg.norm(encoder_marks(checkpoint, self.layers) - self.marks, axis=1)
        return bool((errors <= MARK_TOLERANCE * np.linalg.norm(self.marks, axis=1)).all())


def encoder_marks(checkpoint: Checkpoint, layers: Sequence[int]) -> Floats:
    """A few numbers from small tensors of each of these layers, which are enough to know the encoder by."""
    names = [f"encoder.layers.{layer}.{tensor}" for layer in layers for tensor in MARK_TENSORS]
    return np.stack([np.resize(checkpoint.weights[name], MARK_LENGTH) for name in names])


def write_head(head: SpeakerHead, path: Path) -> None:
    tensors = {"version": np.array([VERSION]), "layers": np.array(head.layers), "marks": head.marks}
    for index, (weight, bias) in enumerate(head.dense):
        tensors |= {f"{index}.weight": np.ascontiguousarray(weight, np.float16), f"{index}.bias": bias}
    path.write_bytes(save(tensors))


def read_head(path: Path) -> SpeakerHead:
    stored = read_safetensors(path)
    try:
        if (version := stored["version"].item()) > VERSION:
            raise ModelError(
                f"{path} has format version {version}, and this tachy reads up to {VERSION}. Upgrade tachy."
            )
        dense = tuple(
            (stored[f"{index}.weight"].astype(np.float32), stored[f"{index}.bias"].astype(np.float32))
            for index in range(max(1, sum(name.endswith(".weight") for name in stored)))
        )
        head = SpeakerHead(tuple(stored["layers"].tolist()), dense, stored["marks"].astype(np.float32))
        _check_shapes(head)
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise ModelError(
            f"{path} is not a speaker head ({error!r}). Train it again, or remove it."
        ) from error
    return head


def _check_shapes(head: SpeakerHead) -> None:
    weights = [weight for weight, _ in head.dense]
    if (
        min(head.layers) < 0
        or head.marks.shape != (len(head.layers) * len(MARK_TENSORS), MARK_LENGTH)
        or any(weight.ndim != 2 or bias.shape != weight.shape[:1] for weight, bias in head.dense)
        or any(len(first) != second.shape[1] for first, second in pairwise(weights))
    ):
        raise ValueError("its shapes do not agree")
