"""Made-up conversations, drawn from a bank of voices that stays on the device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fft

from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.training.speakers.channels import colourings, through_channels
from tachy_engines.training.speakers.first_layers import FirstLayers

BLOCK_FRAMES, STRETCHED_FRAMES = 100, (84, 90, 100, 110, 120)
"""A voice at another speed counts as another, which has the same microphone and the same words."""
TURN_SECONDS = 2.4
VOICES_IN_A_CLIP = (0.25, 0.45, 0.2, 0.1)
"""The shares of clips with one voice, two, and so on."""
LOOKALIKE_SHARE = 0.6
"""Of the voices after a clip's first. Voices drawn at random are seldom hard to tell apart."""
WORD_FRAMES = (3, 9)


class Batch(NamedTuple):
    mel_power: Tensor
    """[rows, feature frames, bands]"""
    spans: Tensor
    """[rows, spans, 2]: the first frame and the end of each turn, and then of a word's length in each."""
    voices: Tensor
    """[rows, spans]"""


class Conversations:
    def __init__(self, voices: Sequence[Samples], encoder: FirstLayers, device: str, seed: int) -> None:
        """Each of `voices` is all the speech of one, at least a second long."""
        self._encoder, self._device, self._random = encoder, device, np.random.default_rng(seed)
        frame = encoder.config.frame_samples
        bounds = np.cumsum([0, *map(len, voices)]) / frame
        padding = np.zeros(-sum(map(len, voices)) % (BLOCK_FRAMES * frame), np.float32)
        blocks = (
            torch.from_numpy(np.concatenate([*voices, padding])).to(device).view(-1, BLOCK_FRAMES * frame)
        )
        self._bank = torch.cat(
            [_stretched(some, frames * frame) for frames in STRETCHED_FRAMES for some in blocks.split(256)]
        ).view(-1, frame)
        offsets = len(blocks) * np.cumsum([0, *STRETCHED_FRAMES[:-1]])
        stretched = (offsets[:, None] + np.outer(STRETCHED_FRAMES, bounds) / BLOCK_FRAMES).astype(int)
        self._starts, self._lengths = stretched[:, :-1].ravel() + 1, np.diff(stretched).ravel() - 1
        self._levels = np.tile([np.sqrt(v @ v / len(v)) + 1e-6 for v in voices], len(STRETCHED_FRAMES))
        self._shares = self._lengths**0.5 / np.sum(self._lengths**0.5)
        self.people = np.tile(np.arange(len(voices)), len(STRETCHED_FRAMES))
        """Which of `voices` each voice at each speed was made from."""

    def draw(self, rows: int, seconds: float, lookalikes: NDArray[np.int64] | None = None) -> Batch:
        """`lookalikes` has a row of similar voices for each voice."""
        random, frame = self._random, self._encoder.config.frame_samples
        frames, turns = round(seconds * SAMPLE_RATE / frame), max(1, round(seconds / TURN_SECONDS))
        seats = len(VOICES_IN_A_CLIP)
        cast = random.choice(len(self._shares), (rows, seats), p=self._shares)
        if lookalikes is not None:
            similar = lookalikes[cast[:, :1], random.integers(0, lookalikes.shape[1], (rows, seats - 1))]
            np.copyto(cast[:, 1:], similar, where=random.random(similar.shape) < LOOKALIKE_SHARE)
        present = random.choice(seats, (rows, 1), p=VOICES_IN_A_CLIP) + 1
        seat = random.integers(0, present, (rows, turns))
        voices = np.take_along_axis(cast, seat, 1)

        least = WORD_FRAMES[0]
        shares = random.dirichlet(np.full(turns, 1.5), rows).cumsum(1)
        ends = (shares * (frames - least * turns)).round().astype(int) + least * np.arange(1, turns + 1)
        room = np.diff(ends, axis=1, prepend=0)
        pauses = (room - least) * random.uniform(-0.4, 0.7, room.shape).clip(0) ** 1.5
        starts = ends - room + pauses.astype(int)
        word = np.minimum(random.integers(*WORD_FRAMES, room.shape), ends - starts)
        word_starts = random.integers(starts, ends - word + 1)
        spans = np.stack([np.hstack([starts, word_starts]), np.hstack([ends, word_starts + word])], 2)

        time = np.arange(frames)
        turn = (time[:, None] >= ends[:, None]).sum(2)

        def by_frame(values: NDArray[Any]) -> NDArray[Any]:
            return np.take_along_axis(values, turn, 1)

        places = (time + by_frame(random.integers(0, self._lengths[voices]))) % by_frame(
            self._lengths[voices]
        )
        decibels = np.take_along_axis(random.normal(0, 3, cast.shape), seat, 1) + random.normal(
            0, 2, seat.shape
        )
        gains = by_frame(10 ** (decibels / 20) / self._levels[voices]) * (time >= by_frame(starts))
        speech = self._bank[self._put(places + by_frame(self._starts[voices]))]
        speech = (speech * self._put(gains.astype(np.float32))[..., None]).flatten(1)
        speech = speech.roll(int(random.integers(-frame // 2, frame // 2)), 1)

        power = self._encoder.mel_power(through_channels(speech))
        colours = colourings(rows * seats, power.shape[2], power.device)
        colour = colours[self._put(by_frame(seat) + seats * np.arange(rows)[:, None])]
        power = (power.unflatten(1, (frames, -1)) * colour[:, :, None]).flatten(1, 2)
        return Batch(power, self._put(spans), self._put(np.hstack([voices, voices])))

    def _put(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        # From pinned memory, the copy does not wait for the last step to end.
        return tensor if self._device == "cpu" else tensor.pin_memory().to(self._device, non_blocking=True)


def _stretched(blocks: Tensor, length: int) -> Tensor:
    return fft.irfft(fft.rfft(blocks, norm="forward"), length, norm="forward").half().flatten()
