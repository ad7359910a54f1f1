"""A config, weights and a vocabulary, checked against each other and fingerprinted."""

import contextlib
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

from tachy_engines.cache import cache_root
from tachy_engines.checkpoints.checkpoint import Checkpoint, HubBase, Weights
from tachy_engines.checkpoints.layout import check_shapes
from tachy_engines.checkpoints.tensors import LazyWeights
from tachy_engines.config import ModelConfig
from tachy_engines.errors import ModelError
from tachy_engines.vocabulary import Vocabulary

REMEMBERED_BYTES = 16 << 20
"""Smaller models are hashed on every load."""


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
    large = sum(file.stat().st_size for file in files) >= REMEMBERED_BYTES
    fingerprint = _remembered(described, lazy, files) if large else _fingerprint(described, lazy)
    return Checkpoint(name, config, lazy, vocabulary, fingerprint, base=base)


def _fingerprint(described: str, weights: Weights) -> str:
    def digest(name: str) -> bytes:
        tensor = weights[name]
        if not np.isfinite(tensor).all():
            raise ModelError(f"{name} holds NaN or infinity. Use a checkpoint from before training diverged.")
        return name.encode() + hashlib.sha256(tensor.data).digest()

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return hashlib.sha256(described.encode() + b"".join(pool.map(digest, sorted(weights)))).hexdigest()


def _remembered(described: str, weights: Weights, files: Sequence[Path]) -> str:
    identities = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, files)]
    key = hashlib.sha256(repr((described, [str(file.resolve()) for file in files], identities)).encode())
    memo = cache_root() / "fingerprints" / key.hexdigest()
    with contextlib.suppress(OSError, ValueError):
        if len(known := bytes.fromhex(memo.read_text())) == key.digest_size:
            return known.hex()
    fingerprint = _fingerprint(described, weights)
    with contextlib.suppress(OSError):  # A read-only cache only costs time.
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(fingerprint)
    return fingerprint
