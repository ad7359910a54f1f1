"""Raising and lowering a voice's pitch, with its timbre and its pace unchanged.

This is pitch-synchronous overlap-add (Moulines and Charpentier, 1990): single cycles of the voice are cut out
and laid down again, closer together or further apart.
"""

import torch
from torch import Tensor, fft
from torch.nn import functional

from tachy_engines.config import SAMPLE_RATE

HOP, WINDOW = SAMPLE_RATE // 100, SAMPLE_RATE // 25
SHORTEST_PERIOD, LONGEST_PERIOD = SAMPLE_RATE // 400, SAMPLE_RATE // 64
HIGHEST_HERTZ = 900
"""Cycles are found in the band below this, where a voice is most regular."""
VOICED = 0.55
"""The least correlation of one cycle with the next."""
MOST_RATIO = 1.5


def repitched(speech: Tensor, ratios: Tensor) -> Tensor:
    """`ratios` [rows, parts] multiply the pitch in equal parts of `speech` [rows, samples]. At 1 it stays."""
    length = speech.shape[1]
    hertz = fft.rfftfreq(length, 1 / SAMPLE_RATE, device=speech.device)
    low = fft.irfft(fft.rfft(speech) / (1 + (hertz / HIGHEST_HERTZ) ** 4) * (hertz > 50), length)
    periods, voiced = _periods(low)
    ratios = functional.interpolate(ratios[:, None], periods.shape[1])[:, 0].clamp(max=MOST_RATIO)
    moved = voiced & (ratios != 1)

    # A mark for each new cycle. Where nothing moves, there is one for each hop, and their fades add up to 1.
    rates = torch.where(moved, ratios / periods, 1 / HOP)
    cycles = rates.repeat_interleave(HOP, 1)[:, :length].double().cumsum(1)
    counts = torch.arange(int(length * MOST_RATIO / SHORTEST_PERIOD) + 2, device=speech.device)
    marks = torch.searchsorted(cycles, counts.double().repeat(len(speech), 1))
    inside = marks.clamp(max=length - 1)
    periods, moved = periods.gather(1, inside // HOP), moved.gather(1, inside // HOP)
    shifts = _to_nearest_peaks(low, inside, periods) * moved
    widths = torch.where(moved, periods, length)

    time, before = torch.arange(length, device=speech.device), cycles.long()
    gaps = marks.gather(1, before + 1) - marks.gather(1, before)

    def faded(cycle: Tensor) -> Tensor:
        distance = (time - marks.gather(1, cycle)).abs() / widths.gather(1, cycle).minimum(gaps)
        fade = (distance.clamp(max=1) * torch.pi / 2).cos().square()
        return fade * speech.gather(1, (time + shifts.gather(1, cycle)).clamp(0, length - 1))

    return faded(before) + faded(before + 1)


def _to_nearest_peaks(speech: Tensor, marks: Tensor, periods: Tensor) -> Tensor:
    """The samples from each mark to the highest point within half a period of it."""
    reach, rows = LONGEST_PERIOD // 2, torch.arange(len(speech), device=speech.device)[:, None]
    offsets = torch.arange(-reach, reach + 1, device=speech.device)
    around = functional.pad(speech, (reach, reach)).unfold(1, len(offsets), 1)[rows, marks]
    return around.masked_fill_(2 * offsets.abs() > periods[..., None], -torch.inf).argmax(2) - reach


def _periods(speech: Tensor) -> tuple[Tensor, Tensor]:
    """For each hop, the samples in a cycle, by autocorrelation, and whether it is voiced."""

    def correlations(x: Tensor) -> Tensor:
        sums = fft.irfft(fft.rfft(x, 1024).abs().square())
        return sums[..., SHORTEST_PERIOD:LONGEST_PERIOD] / (sums[..., :1] + 1e-9)

    window = torch.hann_window(WINDOW, device=speech.device)
    frames = (
        functional.pad(speech, ((WINDOW - HOP) // 2, (WINDOW + HOP) // 2 - 1)).unfold(1, WINDOW, HOP) * window
    )
    raw = correlations(frames)
    # The window's taper is only partly undone, or two cycles would often pass for one.
    lags = (raw / correlations(window) ** 0.7).argmax(2)
    voiced = (raw / correlations(window)).gather(2, lags[..., None])[..., 0] > VOICED
    steady = functional.pad(lags, (2, 2)).unfold(1, 5, 1).median(2).values
    return steady + SHORTEST_PERIOD, voiced
