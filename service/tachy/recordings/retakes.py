"""Making the clips of a second hearing.

The same samples would give the same tokens, so each is changed in a way that wakes the model. What helps most
is a moment before the speech starts, and a floor of noise under both.
"""

import math
from collections.abc import Generator
from functools import cache
from typing import NamedTuple

import numpy as np

from tachy.audio.levels import FRAMES_A_SECOND, LEVEL_FRAME, Powers, quietest_frame
from tachy.audio.silence import mean_square
from tachy.recordings.gaps import PieceSound
from tachy.text.detokenize import ending_by
from tachy.text.stitching import starting_from
from tachy.text.transcript import Word
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE


class Treatment(NamedTuple):
    padding_seconds: float
    """At each end."""
    noise_db: float
    """Against the level of the audio."""
    longest_seconds: float = math.inf
    """More is split at its quietest places."""
    with_neighbours: bool = False
    """Whether the words around a gap are heard with it."""


class Retake(NamedTuple):
    samples: Samples
    start: int
    """Where it would start in the recording, with its padding."""
    padding: int

    def unpadded(self, words: list[Word]) -> list[Word]:
        """Its words, with their times kept to the recording's own audio."""
        first = (self.start + self.padding) / SAMPLE_RATE
        end = (self.start + len(self.samples) - self.padding) / SAMPLE_RATE
        return ending_by(end, starting_from(first, words))


Hearings = Generator[list[Retake], list[list[Word]], list[Word]]
"""It yields clips, is sent the words of each, and returns its piece's words."""


def hear(clips: list[Retake]) -> Generator[list[Retake], list[list[Word]], list[list[Word]]]:
    hearings = (yield clips) if clips else []
    return [clip.unpadded(heard) for clip, heard in zip(clips, hearings, strict=True)]


def retakes(sound: PieceSound, first: int, end: int, treatment: Treatment, max_samples: int) -> list[Retake]:
    """For the frames from `first` to `end`."""
    padding = min(round(treatment.padding_seconds * FRAMES_A_SECOND), max_samples // LEVEL_FRAME // 8)
    longest = min(treatment.longest_seconds * FRAMES_A_SECOND, max_samples // LEVEL_FRAME - 2 * padding)
    return [
        Retake(
            _treated(sound.between(*part), padding * LEVEL_FRAME, treatment.noise_db),
            sound.start + (part[0] - padding) * LEVEL_FRAME,
            padding * LEVEL_FRAME,
        )
        for part in _parts(sound.powers, first, end, longest)
    ]


def _parts(powers: Powers, first: int, end: int, longest: float) -> list[tuple[int, int]]:
    if end - first <= longest:
        return [(first, end)]
    third = (end - first) // 3
    middle = quietest_frame(powers, first + third, end - third)
    return _parts(powers, first, middle, longest) + _parts(powers, middle, end, longest)


def _treated(samples: Samples, padding: int, noise_db: float) -> Samples:
    if not padding and noise_db == -math.inf:
        return samples
    centred = samples - samples.mean()
    gain = math.sqrt(mean_square(centred)) * 10 ** (noise_db / 20)
    length = len(samples) + 2 * padding
    clip = np.resize(_white_noise(), length)
    clip *= gain
    clip[padding : padding + len(samples)] += centred
    return clip


@cache
def _white_noise() -> Samples:
    """Always the same, so that a recording always gives the same text. RandomState's stream never changes."""
    return np.random.RandomState(0).standard_normal(2 * SAMPLE_RATE).astype(np.float32)
