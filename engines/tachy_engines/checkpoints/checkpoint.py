"""A model as the graph builders see it, whatever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tachy_engines.config import ModelConfig
from tachy_engines.vocabulary import Vocabulary

Weights = Mapping[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: ModelConfig
    weights: Weights
    """Read on demand, under NeMo's names, except that the joint's last layer is `joint.out`."""
    vocabulary: Vocabulary
    fingerprint: str
    """Changes whenever the weights do."""
