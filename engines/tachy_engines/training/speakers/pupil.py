"""One design of speaker head while it learns: its loss, its optimizers and its centres."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from tachy_engines.training.speakers.centres import Centres
from tachy_engines.training.speakers.network import Design, Network

WARM_UP = 0.04


class Lesson(NamedTuple):
    layers: Sequence[Tensor]
    """[rows, frames, width] for each of the encoder's first layers, standardised."""
    pooling: Tensor
    """[rows, spans, frames]: takes each span's mean."""
    voices: Tensor
    """[rows, spans]"""
    fullness: Tensor
    """[rows, spans, 1], up to 1. A short span counts for less, and is held to less of the margin."""


class Pupil:
    def __init__(self, design: Design, encoder_width: int, voices: int, device: str) -> None:
        self.design = design
        self.network = Network(design, encoder_width).to(device)
        self.centres = Centres(voices, design.widths[-1], device)
        # Muon gets much further than AdamW does in so few steps, but it takes only the layers' matrices.
        matrices = self.network.dense.parameters()
        self._optimizers = (
            torch.optim.Muon(matrices, weight_decay=design.weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(self.network.norms.parameters(), weight_decay=0.01, fused=True),
        )

    def learn(self, lesson: Lesson, fraction: float) -> Tensor:
        """One step, at this fraction of the training. Gives the loss."""
        design, (layers, pooling, voices, fullness) = self.design, lesson
        vectors = self.network(torch.cat([layers[layer] for layer in design.layers], 2), pooling)
        cosines = vectors @ self.centres.directions.T
        margins = design.margin * min(1, 3 * fraction) * fullness
        logits = design.scale * cosines.scatter_add(2, voices[..., None], -margins)
        errors = functional.cross_entropy(logits.flatten(0, 1), voices.flatten(), reduction="none")
        strangers = (voices[:, None] != voices[..., None]) * fullness * fullness.mT
        shared = _mean((vectors @ vectors.mT).relu().square(), strangers)
        loss = _mean(errors, fullness.flatten()) + design.repulsion * shared
        loss.backward()

        pace = min(fraction / WARM_UP + 0.01, 0.5 + 0.5 * math.cos(math.pi * fraction))
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = design.learning_rate * pace
            optimizer.step()
            optimizer.zero_grad()
        self.centres.follow(voices.flatten(), (vectors.detach() * fullness).flatten(0, 1))
        return loss.detach()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)
