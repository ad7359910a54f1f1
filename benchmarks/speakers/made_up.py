"""Conversations made from clips of single speakers, all heard in one room or over one kind of line."""

from collections.abc import Sequence

import numpy as np
import soxr
from scipy.signal import lfilter, oaconvolve

from speakers.scores import Conversation, Turn
from tachy.audio import SAMPLE_RATE

STEP = SAMPLE_RATE // 10


def conversation(
    name: str,
    voices: Sequence[Sequence[np.ndarray]],
    seconds: float,
    random: np.random.Generator,
    telephone: bool = False,
) -> Conversation:
    """Each voice has some clips, which come again once all are used. Some voices speak more than others."""
    shares, gains = random.dirichlet(np.full(len(voices), 4)), 10 ** (random.uniform(-3, 3, len(voices)) / 20)
    parts, turns, spoken, length = [], [], [0] * len(voices), 0
    while length < seconds * SAMPLE_RATE or len(turns) < len(voices):
        speaker = len(turns)
        if speaker >= len(voices):
            odds = shares * (np.arange(len(voices)) != turns[-1].speaker) + 1e-9
            speaker = int(random.choice(len(voices), p=odds / odds.sum()))
        clip = voices[speaker][spoken[speaker] % len(voices[speaker])]
        spoken[speaker] += 1
        speech = clip * (gains[speaker] / clip.std())
        if telephone or random.random() < 0.35:
            speech = _excerpt(speech, random)
        parts += [speech, np.zeros(round(random.uniform(0.05, 0.8) * SAMPLE_RATE), np.float32)]
        turns.append(Turn(speaker, length / SAMPLE_RATE, (length + len(speech)) / SAMPLE_RATE))
        length += len(speech) + len(parts[-1])
    samples = (_over_a_line if telephone else _in_a_room)(np.concatenate(parts, dtype=np.float32), random)
    return Conversation(name, (samples * (0.05 / samples.std())).astype(np.float32), turns)


def _excerpt(clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One to five seconds, from one quiet place to another."""
    powers = np.square(clip[: len(clip) // STEP * STEP]).reshape(-1, STEP).sum(1)
    length = int(random.integers(10, 45))
    if len(powers) <= length + 14:
        return clip
    first = int(random.integers(0, len(powers) - length - 14))
    first += int(powers[first : first + 7].argmin())
    last = first + length + int(powers[first + length : first + length + 7].argmin())
    return clip[first * STEP + STEP // 2 : last * STEP + STEP // 2]


def _in_a_room(speech: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An echo of 0.2 to 0.7 s, from 10 dB below the direct sound to 3 dB above; noise 10 to 25 dB down."""
    seconds = np.arange(round(0.7 * SAMPLE_RATE)) / SAMPLE_RATE
    echo = (
        random.normal(size=len(seconds)) * 1000 ** (-seconds / random.uniform(0.2, 0.7)) * (seconds > 0.003)
    )
    echo *= 10 ** (random.uniform(-10, 3) / 20) / np.linalg.norm(echo)
    echo[0] = 1
    return _with_noise(oaconvolve(speech, echo.astype(np.float32))[: len(speech)], (10, 25), random)


def _over_a_line(speech: np.ndarray, random: np.random.Generator) -> np.ndarray:
    narrow = soxr.resample(_with_noise(speech, (20, 45), random).astype(np.float32), SAMPLE_RATE, 8000)
    return soxr.resample(narrow, 8000, SAMPLE_RATE)


def _with_noise(speech: np.ndarray, decibels: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    noise = lfilter([1], [1, -random.uniform(0, 0.98)], random.standard_normal(len(speech), np.float32))
    return speech + noise * (speech.std() / noise.std() * 10 ** (-random.uniform(*decibels) / 20))
