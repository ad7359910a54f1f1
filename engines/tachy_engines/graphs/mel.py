"""The log-mel front end. It stays in fp32: its floor and a loud frame's power are at fp16's two limits."""

from functools import reduce

import numpy as np

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import MelConfig
from tachy_engines.graphs.builder import TO_END, Value, concat
from tachy_engines.graphs.layers import centre, valid_mask

WHOLE_STEPS = 128


def log_mel(emphasised: Value, frames: Value, config: MelConfig, weights: Weights) -> Value:
    """[rows, frames, bands], where the first frame's window starts at the first sample."""
    half = -(-config.window_size // 2)
    hops = -(-2 * half // config.hop)
    blocks = emphasised.pad([0, 0], [0, hops * config.hop]).slice(1, 0, (frames + (hops - 1)) * config.hop)
    blocks = blocks.reshape(0, -1, config.hop)
    windows = concat([blocks.slice(1, shift, frames + shift) for shift in range(hops)], 2)

    block_peaks = blocks.op("Abs").op("ReduceMax", blocks.graph.sizes([2]), keepdims=1)
    peaks = [block_peaks.slice(1, shift, frames + shift) for shift in range(hops)]
    peak = reduce(lambda a, b: a.op("Max", b), peaks).op("Max", 1e-12)
    # A power of two, which scales without rounding.
    exponents = (peak.op("Log") * (1 / np.log(2))).op("Ceil").op("Min", 20).cast(np.int32) + 40
    scale = peak.graph.constant(WHOLE_STEPS * 2.0 ** (40 - np.arange(61)), np.float32).take(
        exponents.op("Max", 0)
    )

    # Power ignores phase, so time counts from the window's middle. Then cosines see only the sum of its two
    # halves and sines their difference, which halves the work. Sizes are padded to what matrix units like.
    taper = np.pad(weights["preprocessor.featurizer.window"], (0, config.window_size % 2))
    later = windows.slice(2, half, 2 * half) * taper[half:] * scale
    earlier = windows.slice(2, half - 1, -TO_END, -1) * taper[half - 1 :: -1] * scale
    bins = config.fft_size // 2 + 1
    padded_bins = -(-bins // 8) * 8
    angles = 2 * np.pi / config.fft_size * np.outer(np.arange(half) + 0.5, np.arange(padded_bins))
    real = _precise_product(later + earlier, np.cos(angles) * WHOLE_STEPS)
    imaginary = _precise_product(later - earlier, np.sin(angles) * WHOLE_STEPS)

    bank = np.zeros((padded_bins, config.bands))
    bank[:bins] = weights["preprocessor.featurizer.fb"].reshape(config.bands, bins).T
    power = ((real * real + imaginary * imaginary) @ (bank / WHOLE_STEPS**2)) / (scale * scale)
    return (power + config.log_guard).op("Log")


def _precise_product(x: Value, waves: np.ndarray) -> Value:
    """Rounding in this long sum would drown the faint bands, above all where a GPU rounds to TF32. So both
    sides are split into small whole numbers, whose product is exact, and a remainder 256 times smaller."""
    whole, whole_waves = x.op("Round"), waves.round()
    return whole @ whole_waves + (whole @ (waves - whole_waves) + (x - whole) @ waves)


def clip_features(samples: Value, lengths: Value, config: MelConfig, weights: Weights) -> tuple[Value, Value]:
    """The features of whole clips, zero past each one's end, and how many frames each has."""
    size = samples.size(1)
    previous = samples.pad([0, 1], [0, 0]).slice(1, 0, size)
    emphasised = (samples - previous * config.preemphasis).keep(valid_mask(lengths, size))
    frames = size / config.hop
    features = log_mel(emphasised.pad([0, config.window_lead], [0, 0]), frames, config, weights)

    frame_counts = lengths / config.hop
    mask = valid_mask(frame_counts, frames).unsqueeze(2)
    if not config.normalize:
        return features.keep(mask), frame_counts
    count = frame_counts.cast(np.float32).unsqueeze(1, 2)
    # An empty band, such as a telephone's above 4 kHz, lies on the floor. Summed from there, its mean would
    # be off by more than its deviation, and the whole band would come out near 1 or -1.
    centred, squares = centre(features - np.log(config.log_guard), mask, count, axis=1)
    return centred / ((squares / (count - 1).op("Max", 1)).op("Sqrt") + 1e-5), frame_counts
