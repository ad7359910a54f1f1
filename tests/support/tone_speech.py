"""A toy language in which each letter is a tone, which a tiny model can learn in seconds."""

import json

import numpy as np
import soundfile

from seeding.weights import seeded_weights
from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.config import ConformerConfig, HeadConfig, MelConfig, ModelConfig
from tachy_engines.vocabulary import Vocabulary

TONES = {"b": 300, "d": 800, "k": 1500, "a": 2400, "e": 3700, "o": 5600}
WORDS = [consonant + vowel for consonant in "bdk" for vowel in "aeo"]
LETTER_SAMPLES = 2560


def untrained_model(folder, durations=()):
    encoder = ConformerConfig(
        MelConfig(bands=32, normalize=False),
        layers=1,
        width=48,
        heads=2,
        feed_forward_width=48,
        subsampling_channels=8,
        linear_bias=True,
        scale_input=False,
    )
    pieces = ("\u2581b", "\u2581d", "\u2581k", "a", "e", "o")
    config = ModelConfig(encoder, HeadConfig(len(pieces), 16, 1, 48, durations))
    save_folder(assemble("tones", config, seeded_weights(config, 0), Vocabulary(pieces)), folder)
    return folder


def utterance(seed, count):
    """Samples, and each word with its start and end in seconds."""
    rng, parts, words = np.random.default_rng(seed), [np.zeros(3000)], []
    for word in rng.choice(WORDS, count).tolist():
        start = sum(map(len, parts)) / 16_000
        parts += [
            0.3 * np.sin(np.arange(LETTER_SAMPLES) * 2 * np.pi * TONES[letter] / 16_000) for letter in word
        ]
        parts.append(np.zeros(rng.integers(1500, 7000)))
        words.append((word, start, start + len(word) * LETTER_SAMPLES / 16_000))
    samples = np.concatenate(parts)
    return (samples + rng.normal(0, 0.003, len(samples))).astype(np.float32), words


def write_manifest(folder, clips):
    rows = []
    for seed in range(clips):
        samples, words = utterance(seed, 2 + seed % 3)
        soundfile.write(folder / f"{seed}.wav", samples, 16_000)
        rows.append({"audio_filepath": f"{seed}.wav", "text": " ".join(word for word, _, _ in words)})
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "manifest.jsonl"
