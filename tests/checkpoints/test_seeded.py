from dataclasses import replace

import numpy as np
import pytest
import soundfile

from seeding.shapes import PUBLISHED_SHAPES
from seeding.weights import seeded_checkpoint, seeded_vocabulary, seeded_weights
from support.reference_text import decode
from tachy.audio import sample_clip_path
from tachy_engines.backend import Clip
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.devices import open_backend
from tachy_engines.encoder import open_encoder
from tachy_engines.options import EngineOptions

NAMES = ["parakeet-tdt-0.6b-v3", "parakeet-rnnt-0.6b", "nemotron-3.5-asr-streaming-0.6b"]


def narrow(name, layers):
    config = PUBLISHED_SHAPES[name]
    return replace(
        config,
        encoder=replace(
            config.encoder, layers=layers, width=64, feed_forward_width=128, subsampling_channels=32
        ),
        head=replace(config.head, blank=200, predictor_width=64, joint_width=64),
    )


def test_a_seed_gives_the_same_weights_everywhere():
    config = narrow(NAMES[0], 1)
    assert seeded_checkpoint(config, 0).fingerprint.startswith("259fcd0193b1560b")
    assert seeded_checkpoint(config, 1).fingerprint != seeded_checkpoint(config, 0).fingerprint


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_deep_model_keeps_frames_distinct_and_tokens_varied(name):
    config, options = narrow(name, 24), EngineOptions(threads=1)
    weights = seeded_weights(config, 0)
    weights["joint.out.bias"][config.head.blank] -= 1.5  # How often blank wins depends on the seed.
    checkpoint = assemble(name, config, weights, seeded_vocabulary(config.head.blank))
    clip = Clip(soundfile.read(sample_clip_path(), dtype="float32")[0])
    with open_encoder(checkpoint, "cpu", options) as encoder:
        (encoded,) = encoder.encode([clip])
    assert encoded.std(axis=0).mean() > 0.5 * np.sqrt(np.mean(encoded**2))
    (tokens,) = open_backend(checkpoint, "cpu", options).step([clip]).result()
    assert len(set(tokens.ids)) >= 8


@pytest.mark.parametrize("name", NAMES)
def test_every_format_of_a_seeded_model_is_the_same_model(name, tmp_path):
    from seeding.nemo_format import write_nemo
    from seeding.transformers_format import write_transformers

    config = narrow(name, 1)
    for write, path in ((write_nemo, tmp_path / "a.nemo"), (write_transformers, tmp_path / "folder")):
        write(config, seeded_weights(config, 0), seeded_vocabulary(config.head.blank).pieces, path)
        read = load_checkpoint(path)
        assert read.fingerprint == seeded_checkpoint(config, 0).fingerprint
        assert decode(read.vocabulary, read.vocabulary.encode("a late train")) == "a late train"
