"""Trains speaker heads to name the voice in each span of made-up conversations."""

from collections.abc import Callable, Iterable, Sequence
from itertools import cycle

import torch

from tachy_engines.backend import Samples
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ConformerConfig
from tachy_engines.errors import ModelError
from tachy_engines.speakers.head import SpeakerHead, encoder_marks
from tachy_engines.training.speakers.conversations import Batch, Conversations
from tachy_engines.training.speakers.first_layers import FirstLayers
from tachy_engines.training.speakers.pupil import Design, Lesson, Pupil

CLIP_SECONDS = (12, 4.8, 12, 24)
"""In turn. Features are normalised by the clip, so a head must know short ones and long ones."""
FULL_SECONDS = 2.0
"""A span of this length counts in full."""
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
        self._checkpoint, self._batch_seconds = checkpoint, batch_seconds
        dtype = torch.float32 if device == "cpu" else torch.bfloat16
        self.encoder = FirstLayers(config, checkpoint.weights, depth, device, dtype)
        self._conversations = Conversations(voices, self.encoder, device, seed=0)
        count = len(self._conversations.people)
        self._pupils = [Pupil(design, config.width, count, device) for design in designs]

        outputs = self.encoder.outputs(self._conversations.draw(self._rows(12), 12).mel_power)
        deviation, mean = torch.std_mean(torch.stack(list(outputs)).float(), (1, 2))
        # The floor keeps a nearly constant channel's rounding from being magnified.
        self._deviation = deviation + 0.1 * deviation.median(1, True).values + 0.05 * mean.abs()
        self._mean = mean

    def run(
        self, fractions: Iterable[float], report: Callable[[int, list[float]], None]
    ) -> list[SpeakerHead]:
        """A step for each of `fractions`, which rise from 0 to 1. `report` gets the losses at times."""
        lookalikes = None
        for step, (fraction, seconds) in enumerate(zip(fractions, cycle(CLIP_SECONDS))):
            if step >= LOOKALIKES_FROM_STEP and step % LOOKALIKES_EVERY == 0:
                lookalikes = self._pupils[0].centres.lookalikes(self._conversations.people, LOOKALIKES)
            lesson = self._lesson(self._conversations.draw(self._rows(seconds), seconds, lookalikes))
            losses = [pupil.learn(lesson, fraction) for pupil in self._pupils]
            if step % 100 == 0:
                report(step, [float(loss) for loss in losses])
        return [self._head(pupil) for pupil in self._pupils]

    def _rows(self, seconds: float) -> int:
        return max(2, round(self._batch_seconds / seconds))

    def _lesson(self, batch: Batch) -> Lesson:
        outputs = list(self.encoder.outputs(batch.mel_power))
        time = torch.arange(outputs[0].shape[1], device=batch.spans.device)
        inside = ((time >= batch.spans[..., :1]) & (time < batch.spans[..., 1:])).float()
        frames = inside.sum(2, keepdim=True)
        means = torch.stack([inside @ output.float() / frames for output in outputs], 2)
        fullness = (frames * (self._checkpoint.config.frame_seconds / FULL_SECONDS)).clamp(max=1)
        return Lesson((means - self._mean) / self._deviation, batch.voices, frames, fullness)

    def _head(self, pupil: Pupil) -> SpeakerHead:
        layers = pupil.design.layers
        mean, deviation = (part[list(layers)].flatten() for part in (self._mean, self._deviation))
        marks = encoder_marks(self._checkpoint, layers)
        return SpeakerHead(layers, (pupil.network.folded(mean, deviation),), marks)
