"""A model as the graph builders see it, whatever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tachy_engines.config import ModelConfig
from tachy_engines.vocabulary import Vocabulary

DEFAULT_MODEL = "nvidia/parakeet-tdt-0.6b-v3"
STARTER_FOLDER = Path(__file__).parent / "starter"

Weights = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True)
class HubBase:
    """A published model, at one commit, whose weights a model folder need not repeat."""

    repository: str
    revision: str


@dataclass(frozen=True)
class HubModel(HubBase):
    """A base that is a whole model which tachy reads, and not only a file of weights."""

    file: str
    """The one that says how to read it, as a repository may hold several formats."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: ModelConfig
    weights: Weights
    """Read on demand and read-only, under NeMo's names, except that the joint's last layer is `joint.out`."""
    vocabulary: Vocabulary
    fingerprint: str
    """Changes whenever the weights or the config do, and not with the file format."""
    folder: Path | None = None
    """The tachy model folder that it was read from, which may also hold plans."""
    base: HubBase | None = None
    """For a model that was read from the hub and names no other base, the model itself."""
