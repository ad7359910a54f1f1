"""Trains speaker heads to name the voice in each span of made-up conversations."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle

import torch
from torch import Tensor
from torch.nn import functional

from tachy_engines.backend import Samples
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ConformerConfig
from tachy_engines.errors import ModelError
from tachy_engines.speakers.head import SpeakerHead, encoder_marks
from tachy_engines.training.speakers.centres import Centres
from tachy_engines.training.speakers.conversations import Batch, Conversations
from tachy_engines.training.speakers.first_layers import FirstLayers
from tachy_engines.training.speakers.network import Design, Network

CLIP_SECONDS = (12, 4.8, 12, 24)
"""In turn. Features are normalised by the clip, so a head must know short ones and long ones."""
FULL_SECONDS = 2.0
"""A shorter span counts for less, and is held to less of the margin."""
WARM_UP = 0.04
LOOKALIKES, LOOKALIKES_FROM_STEP, LOOKALIKES_EVERY = 24, 150, 50
"""They are sought once most voices have been drawn, by the first design's centres."""


class HeadTrainer:
    """Nearly all the work is the encoder's, so several designs can be tried at once for little more."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        voices: Sequence[Samples],
        designs: Sequence[Design],
        device: str,
        batch_seconds: float,
    ) -> None:
        config, depth = checkpoint.config.encoder, 1 + max(max(design.layers) for design in designs)
        if not isinstance(config, ConformerConfig) or depth > config.layers:
            raise ModelError(f"A speaker head needs a FastConformer of at least {depth} layers.")
        torch.manual_seed(0)
        self._checkpoint, self._designs, self._batch_seconds = checkpoint, designs, batch_seconds
        dtype = torch.float32 if device == "cpu" else torch.bfloat16
        self.encoder = FirstLayers(config, checkpoint.weights, depth, device, dtype)
        self._conversations = Conversations(voices, self.encoder, device, seed=0)
        count = len(self._conversations.people)
        self._networks = [Network(design, config.width).to(device) for design in designs]
        self._centres = [Centres(count, design.widths[-1], device) for design in designs]
        self._optimizers = [_optimizers(*pair) for pair in zip(self._networks, designs, strict=True)]

        outputs = self.encoder.outputs(self._conversations.draw(self._rows(12), 12).mel_power)
        deviation, mean = torch.std_mean(torch.stack(list(outputs)).float(), (1, 2))
        # The floor keeps a nearly constant channel's rounding from being magnified.
        deviation = deviation + 0.1 * deviation.median(1, True).values + 0.05 * mean.abs()
        self._mean, self._deviation = mean.to(dtype), deviation.to(dtype)

    def run(
        self, fractions: Iterable[float], report: Callable[[int, list[float]], None]
    ) -> list[SpeakerHead]:
        """A step for each of `fractions`, which rise from 0 to 1. `report` gets the losses at times."""
        lookalikes = None
        for step, (fraction, seconds) in enumerate(zip(fractions, cycle(CLIP_SECONDS))):
            if step >= LOOKALIKES_FROM_STEP and step % LOOKALIKES_EVERY == 0:
                lookalikes = self._centres[0].lookalikes(self._conversations.people, LOOKALIKES)
            losses = self._step(fraction, self._conversations.draw(self._rows(seconds), seconds, lookalikes))
            if step % 100 == 0:
                report(step, [float(loss) for loss in losses])
        return [self._head(*pair) for pair in zip(self._networks, self._designs, strict=True)]

    def _rows(self, seconds: float) -> int:
        return max(2, round(self._batch_seconds / seconds))

    def _step(self, fraction: float, batch: Batch) -> list[Tensor]:
        outputs = zip(self.encoder.outputs(batch.mel_power), self._mean, self._deviation, strict=True)
        standard = [(output - mean).div_(deviation) for output, mean, deviation in outputs]
        time = torch.arange(standard[0].shape[1], device=batch.spans.device)
        inside = (time >= batch.spans[..., :1]) & (time < batch.spans[..., 1:])
        frames = inside.sum(2, keepdim=True)
        pooling = inside / frames
        fullness = (frames * (self._checkpoint.config.frame_seconds / FULL_SECONDS)).clamp(max=1)
        strangers = (batch.voices[:, None] != batch.voices[..., None]) * fullness * fullness.mT
        pace = min(fraction / WARM_UP + 0.01, 0.5 + 0.5 * math.cos(math.pi * fraction))

        losses = []
        pupils = zip(self._designs, self._networks, self._centres, self._optimizers, strict=True)
        for design, network, centres, optimizers in pupils:
            vectors = network(torch.cat([standard[layer] for layer in design.layers], 2), pooling)
            cosines = vectors @ centres.directions.T
            margins = design.margin * min(1, 3 * fraction) * fullness
            logits = design.scale * cosines.scatter_add(2, batch.voices[..., None], -margins)
            errors = functional.cross_entropy(logits.flatten(0, 1), batch.voices.flatten(), reduction="none")
            shared = _mean((vectors @ vectors.mT).relu().square(), strangers)
            loss = _mean(errors, fullness.flatten()) + design.repulsion * shared
            loss.backward()
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = design.learning_rate * pace
                optimizer.step()
                optimizer.zero_grad()
            centres.follow(batch.voices.flatten(), (vectors.detach() * fullness).flatten(0, 1))
            losses.append(loss.detach())
        return losses

    def _head(self, network: Network, design: Design) -> SpeakerHead:
        mean, deviation = (
            part[list(design.layers)].flatten().float() for part in (self._mean, self._deviation)
        )
        marks = encoder_marks(self._checkpoint, design.layers)
        return SpeakerHead(design.layers, network.folded(mean, deviation), marks)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)


def _optimizers(network: Network, design: Design) -> list[torch.optim.Optimizer]:
    """Muon gets much further than AdamW does in so few steps, but it takes only the layers' matrices."""
    matrices = network.dense.parameters()
    return [
        torch.optim.Muon(matrices, weight_decay=design.weight_decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(network.norms.parameters(), weight_decay=0.01, fused=True),
    ]
