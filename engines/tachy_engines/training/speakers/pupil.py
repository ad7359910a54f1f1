"""One design of speaker head while it learns: its loss, its optimizer and its centres."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from tachy_engines.training.speakers.centres import Centres
from tachy_engines.training.speakers.network import Network

WARM_UP = 0.04


class Design(NamedTuple):
    layers: tuple[int, ...] = tuple(range(8))
    width: int = 128
    noise: float = 1.0
    """Added to each frame of the standardised inputs."""
    drift: float = 0.6
    """How far each turn is moved, as a share of how far turns lie apart. It stands in for the change in a
    voice from one sitting to the next, which voices that were recorded once cannot show."""
    learning_rate: float = 3.5e-3
    weight_decay: float = 0.6
    scale: float = 18.0
    """Of the cosines in the softmax. The greater, the more it dwells on the most similar voices."""
    margin: float = 0.15
    repulsion: float = 10.0
    """The weight of a loss on any likeness of two voices in one clip, which comes from what they share.
    More helps in short recordings, but also pulls one voice's manners apart."""


class Lesson(NamedTuple):
    """Its spans are each clip's turns, and then a word from each of those turns."""

    means: Tensor
    """[rows, spans, layers, width]: of each span's frames in the encoder's first layers, standardised."""
    voices: Tensor
    """[rows, spans]"""
    frames: Tensor
    """[rows, spans, 1]"""
    fullness: Tensor
    """[rows, spans, 1], up to 1. A short span counts for less, and is held to less of the margin."""


class Pupil:
    def __init__(self, design: Design, encoder_width: int, voices: int, device: str) -> None:
        self.design = design
        self.network = Network(len(design.layers) * encoder_width, design.width).to(device)
        self.centres = Centres(voices, design.width, device)
        self._layers = torch.tensor(design.layers, device=device)
        self._optimizer = torch.optim.Muon(
            self.network.parameters(), weight_decay=design.weight_decay, adjust_lr_fn="match_rms_adamw"
        )

    def learn(self, lesson: Lesson, fraction: float) -> Tensor:
        """One step, at this fraction of the training. Gives the loss."""
        design, (means, voices, frames, fullness) = self.design, lesson
        means = means[:, :, self._layers].flatten(2)
        noise = torch.randn_like(means) * frames.rsqrt()
        vectors = self.network(means + design.noise * noise + design.drift * drifts(means * fullness.sqrt()))
        cosines = vectors @ self.centres.directions.T
        margins = design.margin * min(1, 3 * fraction) * fullness
        logits = design.scale * cosines.scatter_add(2, voices[..., None], -margins)
        errors = functional.cross_entropy(logits.flatten(0, 1), voices.flatten(), reduction="none")
        strangers = (voices[:, None] != voices[..., None]) * fullness * fullness.mT
        shared = _mean((vectors @ vectors.mT).relu().square(), strangers)
        loss = _mean(errors, fullness.flatten()) + design.repulsion * shared
        loss.backward()

        pace = min(fraction / WARM_UP + 0.01, 0.5 + 0.5 * math.cos(math.pi * fraction))
        self._optimizer.param_groups[0]["lr"] = design.learning_rate * pace
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.centres.follow(voices.flatten(), (vectors.detach() * fullness).flatten(0, 1))
        return loss.detach()


def drifts(means: Tensor) -> Tensor:
    """For each turn and its word, a random blend of all the turns in `means` [rows, spans, inputs]."""
    turns = means.chunk(2, 1)[0].flatten(0, 1)
    blends = torch.randn(len(turns), len(turns), device=turns.device) @ turns / len(turns) ** 0.5
    return blends.unflatten(0, (len(means), -1)).repeat(1, 2, 1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)
