"""Where a head has lately put each voice.

A voice is drawn once in about a hundred steps. Centres that learned by gradient would stay near their random
starts, and the head would spend itself on memorising those.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

NEWEST_SHARE = 0.4


class Centres:
    def __init__(self, voices: int, width: int, device: str) -> None:
        self._averages = torch.zeros(voices, width, device=device)

    @property
    def directions(self) -> Tensor:
        """[voices, width]. Zero for a voice that has not been drawn yet."""
        return functional.normalize(self._averages)

    def follow(self, voices: Tensor, vectors: Tensor) -> None:
        """`vectors` [spans, width] are as long as they should weigh. Voices without a span stay put."""
        newest = functional.normalize(torch.zeros_like(self._averages).index_add_(0, voices, vectors))
        self._averages.lerp_(newest, NEWEST_SHARE * newest.norm(dim=1, keepdim=True))

    def lookalikes(self, people: NDArray[np.int64], count: int) -> NDArray[np.int64]:
        """[voices, count]: the nearest voices of other people. `people` says whose each voice is."""
        directions, whose = self.directions, torch.from_numpy(people).to(self._averages.device)
        nearest = [
            (some @ directions.T).masked_fill_(own[:, None] == whose, -2).topk(min(count, len(whose))).indices
            for some, own in zip(directions.split(4096), whose.split(4096), strict=True)
        ]
        return np.asarray(torch.cat(nearest).cpu())
