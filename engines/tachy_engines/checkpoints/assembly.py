"""A config, weights and a vocabulary, checked against each other and fingerprinted."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy_engines.cache import remembered
from tachy_engines.checkpoints.checkpoint import Checkpoint, HubBase, Weights
from tachy_engines.checkpoints.layout import check_shapes
from tachy_engines.checkpoints.tensors import LazyWeights
from tachy_engines.config import ModelConfig
from tachy_engines.errors import ModelError
from tachy_engines.vocabulary import Vocabulary


def assemble(
    name: str,
    config: ModelConfig,
    weights: Mapping[str, NDArray[Any]],
    vocabulary: Vocabulary,
    *,
    base: HubBase | None = None,
    files: Sequence[Path] = (),
) -> Checkpoint:
    """`files`, if given, hold all of the weights, whose hash is then remembered until one changes."""
    check_shapes(config, {key: tensor.shape for key, tensor in weights.items()})
    if len(vocabulary.pieces) != config.head.blank:
        raise ModelError(
            f"Its tokenizer has {len(vocabulary.pieces)} pieces and its joint {config.head.blank}. "
            "Use the tokenizer that the model was trained with."
        )
    lazy = LazyWeights(weights)
    described = json.dumps(asdict(config), sort_keys=True)
    fingerprint = remembered(described, files, lambda: _fingerprint(described, lazy))
    return Checkpoint(name, config, lazy, vocabulary, fingerprint, base=base)


def _fingerprint(described: str, weights: Weights) -> str:
    def digest(name: str) -> bytes:
        tensor = weights[name]
        if not np.isfinite(tensor).all():
            raise ModelError(f"{name} holds NaN or infinity. Use a checkpoint from before training diverged.")
        return name.encode() + hashlib.sha256(tensor.data).digest()

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return hashlib.sha256(described.encode() + b"".join(pool.map(digest, sorted(weights)))).hexdigest()
