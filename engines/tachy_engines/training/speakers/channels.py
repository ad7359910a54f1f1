"""What rooms, microphones and telephone lines do to speech, drawn at random for each row of a batch."""

import math

import torch
from torch import Tensor, fft
from torch.nn import functional

from tachy_engines.config import SAMPLE_RATE

ECHO_SAMPLES = SAMPLE_RATE // 2


def through_channels(speech: Tensor) -> Tensor:
    """[rows, samples]. All the voices of a row share its channel, which so cannot tell them apart."""
    rows, length = speech.shape

    def between(low: float, high: float) -> Tensor:
        return torch.rand(rows, 1, device=speech.device) * (high - low) + low

    def decibels(low: float, high: float, share: float = 1.0) -> Tensor:
        """A gain, which is zero in all but a share of the rows."""
        return 10 ** (between(low, high) / 20) * (between(0, 1) < share)

    hertz = fft.rfftfreq(length, 1 / SAMPLE_RATE, device=speech.device)
    seconds = torch.arange(ECHO_SAMPLES, device=speech.device) / SAMPLE_RATE
    tail = torch.randn(rows, ECHO_SAMPLES, device=speech.device) * 1000 ** (-seconds / between(0.1, 0.8))
    tail = functional.normalize(tail * (seconds > between(0.001, 0.015))) * decibels(-14, 5, share=0.5)
    x = _levelled(speech) + _levelled(speech).roll(1, 0) * decibels(-28, -14, share=0.12)
    x = _levelled(fft.irfft(fft.rfft(x) * (1 + fft.rfft(tail, length)), length))

    slope = (hertz + 60) ** between(-1.1, 0.1) * _curves(rows, len(hertz), speech.device).exp()
    noise = _levelled(fft.irfft(fft.rfft(torch.randn_like(x)) * slope, length))
    swell = (_curves(rows, length, speech.device, 24) * between(-1, 1).relu()).exp()
    x = x + _levelled(noise * swell) * decibels(-35, -6, share=0.65)

    drive = decibels(-18, -3, share=0.15) + 1e-3
    x = _levelled((x * drive).tanh())
    telephone = between(0, 1) < 0.3
    x = x * (1 + torch.randn_like(x) * decibels(-38, -20, share=0.6) * telephone)  # As companding does.
    top = torch.where(telephone, between(3400, 4000), between(5000, 16_000))
    bottom = torch.where(telephone, between(20, 320), between(1, 120))
    band = ((top - hertz) / 300).clamp(0, 1).square() / (1 + (bottom / (hertz + 1)) ** 4)
    x = _levelled(fft.irfft(fft.rfft(x) * band, length)) * decibels(-42, -16)
    return x + torch.randn_like(x) * decibels(-102, -90, share=0.3)


def colourings(count: int, bands: int, device: torch.device) -> Tensor:
    """[count, bands]: gains of power, as from another microphone or another place before it."""
    depth = (torch.rand(count, 1, device=device) * 1.5 - 0.5).relu() * math.log(10) * 0.4
    return (_curves(count, bands, device, 7) * depth).exp()


def _curves(count: int, length: int, device: torch.device, knots: int = 12) -> Tensor:
    points = torch.randn(count, 1, knots, device=device)
    return functional.interpolate(points, length, mode="linear", align_corners=True)[:, 0]


def _levelled(x: Tensor) -> Tensor:
    return functional.normalize(x) * x.shape[1] ** 0.5
