"""Finding the part of a clip that the model should hear."""

import math

import numpy as np

from tachy.audio.levels import Powers
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

MIN_SAMPLES = SAMPLE_RATE * 6 // 100
"""Too short for any word."""
FLAT_RUN = SAMPLE_RATE * 35 // 100
"""Digital silence this long at an end of a clip skews the statistics that the model normalises by."""
FAINT_POWER = 10 ** (-45 / 10)
STEADY_RATIO = 10 ** (6 / 10)
"""Speech at any volume rises further than this above its own quiet moments. Hiss and hum do not."""

_LEVEL_FRAME = SAMPLE_RATE // 20


def audible_span(samples: Samples, power: float, trim: bool) -> tuple[int, int] | None:
    """Where sound starts and ends, or None if there is only silence or faint, steady noise.

    `power` is the mean square of the samples. Ordinary clips are judged by it and by six samples.
    """
    length = len(samples)
    if length < MIN_SAMPLES or power == 0:
        return None
    start, end = 0, length
    if power < FAINT_POWER or _may_have_flat_end(samples):
        changes = samples[1:] != samples[:-1]
        if not changes.any():
            return None
        lead, tail = int(changes.argmax()) + 1, int(changes[::-1].argmax()) + 1
        start, end = lead if lead >= FLAT_RUN else 0, length - (tail if tail >= FLAT_RUN else 0)
        if end - start < MIN_SAMPLES or (power < FAINT_POWER and _is_faint_noise(samples[start:end])):
            return None
    return (start, end) if trim else (0, length)


def mean_square(samples: Samples) -> float:
    """Not finite if any sample is not."""
    return float(np.vdot(samples, samples)) / len(samples) if len(samples) else 0.0


def power_if_loud(powers: Powers | None) -> float | None:
    """What may stand for the mean square, where the frames' powers show that the samples are not faint."""
    power = 0.0 if powers is None else float(powers.sum()) / (len(powers) + 1)
    return power if power >= FAINT_POWER else None


def _may_have_flat_end(samples: Samples) -> bool:
    if len(samples) < FLAT_RUN:
        return False
    at = samples.item
    return bool(
        at(0) == at(FLAT_RUN // 2) == at(FLAT_RUN - 1) or at(-1) == at(-FLAT_RUN // 2) == at(-FLAT_RUN)
    )


def _is_faint_noise(samples: Samples) -> bool:
    frames = samples[: len(samples) // _LEVEL_FRAME * _LEVEL_FRAME].reshape(-1, _LEVEL_FRAME)
    # Differences drop rumble, whose level wanders. Sums over 0.5 ms drop hiss that would hide a vowel.
    hiss = np.diff(frames, axis=1)
    voice = frames[:, 8:] - frames[:, :-8]
    for band in (hiss, voice):
        levels = np.einsum("ij,ij->i", band, band) / _LEVEL_FRAME
        levels = np.sort(levels[levels > 0])
        if len(levels) and not _is_steady_and_faint(levels):
            return False
    return True


def _is_steady_and_faint(levels: Samples) -> bool:
    loudest, quiet = float(levels[-1]), float(levels[math.ceil((len(levels) - 1) / 10)])
    return loudest <= STEADY_RATIO * quiet and loudest < 4 * FAINT_POWER
