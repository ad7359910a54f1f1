"""Running the `tachy` command on a tiny seeded model, whose words are nonsense but depend on the audio."""

import json
import sys

import numpy as np
from typer.testing import CliRunner

from seeding.weights import seeded_checkpoint
from support.recordings import plain
from tachy.cli import app
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.config import ConformerConfig, HeadConfig, MelConfig, ModelConfig

TACHY = [sys.executable, "-m", "tachy.cli"]


def save_tiny_model(folder):
    encoder = ConformerConfig(
        MelConfig(bands=80, normalize=True),
        layers=1,
        width=32,
        heads=2,
        feed_forward_width=64,
        subsampling_channels=8,
        linear_bias=True,
        scale_input=False,
    )
    head = HeadConfig(blank=128, predictor_width=16, predictor_layers=1, joint_width=32, max_symbols=2)
    save_folder(seeded_checkpoint(ModelConfig(encoder, head), seed=1), folder)
    return folder


def babble(seed, seconds=2.0):
    """Tones that change ten times a second, over a little noise."""
    random = np.random.default_rng(seed)
    hertz = np.repeat(random.uniform(150, 5000, round(seconds * 10)), 1600)
    return (0.3 * np.sin(np.cumsum(2 * np.pi * hertz / 16_000)) + random.normal(0, 0.01, len(hertz))).astype(
        "f"
    )


def save_clip(path, seed, seconds=2.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(plain(babble(seed, seconds)))
    return path


def tachy(*arguments, stdin=None):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], stdin, catch_exceptions=False)


def records(text):
    return [json.loads(line) for line in text.splitlines()]
