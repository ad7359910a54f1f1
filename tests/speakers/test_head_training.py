"""Training a speaker head, on tiny seeded models."""

import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from torch.nn.functional import normalize

from seeding.weights import seeded_checkpoint
from support.speaker_heads import naive_vectors
from support.tiny_models import CONFIGS, CONFORMER, OPTIONS, RNNT, babble
from tachy_engines.backend import Clip
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.config import ModelConfig
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.speakers import SpeakerHead, head_for
from tachy_engines.training.speakers.centres import Centres
from tachy_engines.training.speakers.conversations import Conversations
from tachy_engines.training.speakers.first_layers import FirstLayers
from tachy_engines.training.speakers.network import Network
from tachy_engines.training.speakers.pupil import drifts

SCRIPT = Path(__file__).parents[2] / "scripts" / "train-speaker-head"
ENCODERS = {
    "full": CONFIGS["rnnt"],
    "limited": ModelConfig(replace(CONFORMER, contexts=((5, 3),), linear_bias=False), RNNT),
    "cache-aware": ModelConfig(replace(CONFIGS["cache-aware"].encoder, prompt_count=0, prompts={}), RNNT),
}


def layer_outputs(checkpoint, samples):
    config = checkpoint.config.encoder
    layers = FirstLayers(config, checkpoint.weights, config.layers, "cpu", torch.float32)
    return [output[0].numpy() for output in layers.outputs(layers.mel_power(torch.tensor(samples)[None]))]


@pytest.mark.parametrize("kind", ENCODERS)
def test_the_layers_in_torch_are_those_of_the_graph(kind):
    checkpoint, samples = seeded_checkpoint(ENCODERS[kind], seed=3), babble(np.random.default_rng(0), 30_000)
    (expected,) = CpuEncoder(checkpoint, OPTIONS, frozen=True).encode([Clip(samples)])
    np.testing.assert_allclose(layer_outputs(checkpoint, samples)[-1], expected, atol=2e-3)


def test_folding_the_norm_in_changes_nothing():
    torch.manual_seed(0)
    network, frames = Network(16, 8), torch.randn(6, 3, 7, 16)
    for _ in range(30):
        network(2 * frames.mean(2) + 1)
    network.eval()
    mean, deviation = 3 * torch.randn(16), torch.rand(16) + 0.5
    head = SpeakerHead((0,), (network.folded(mean, deviation),), None)
    vectors = torch.tensor(naive_vectors([frames * deviation + mean], head)).sum(2)
    np.testing.assert_allclose(normalize(vectors, dim=2), network(frames.mean(2)).detach(), atol=5e-3)


def test_a_turn_and_its_word_drift_together_in_the_ways_that_turns_differ():
    torch.manual_seed(0)
    turns, words = torch.randn(200, 5, 3) * torch.tensor([3, 1, 0]), 9 * torch.randn(200, 5, 3)
    of_turns, of_words = drifts(torch.cat([turns, words], 1)).chunk(2, 1)
    assert torch.equal(of_turns, of_words)
    np.testing.assert_allclose(of_turns.std((0, 1)), [3, 1, 0], rtol=0.1)


def test_a_centre_follows_its_own_voice_and_no_other():
    centres, (east, north) = Centres(3, 2, "cpu"), torch.eye(2)
    centres.follow(torch.tensor([0, 0, 1]), torch.stack([0.3 * east, 0.4 * north, east]))
    np.testing.assert_allclose(centres.directions, [[0.6, 0.8], [1, 0], [0, 0]], atol=1e-6)
    for _ in range(20):
        centres.follow(torch.tensor([1]), north[None])
    np.testing.assert_allclose(centres.directions, [[0.6, 0.8], [0, 1], [0, 0]], atol=1e-3)


def test_a_lookalike_is_the_nearest_voice_of_another_person():
    centres, angles = Centres(4, 2, "cpu"), torch.tensor([0, 0.1, 0.5, 2])
    centres.follow(torch.arange(4), torch.stack([angles.cos(), angles.sin()], 1))
    assert centres.lookalikes(np.array([0, 0, 1, 2]), 1).tolist() == [[2], [2], [1], [2]]


def test_lookalikes_meet_in_one_clip():
    checkpoint = seeded_checkpoint(CONFIGS["tdt"], seed=3)
    layers = FirstLayers(checkpoint.config.encoder, checkpoint.weights, 1, "cpu", torch.float32)
    conversations = Conversations([hum(200 + n, n) for n in range(20)], layers, "cpu", seed=0)
    partners = np.arange(100)[:, None] ^ 1

    def meetings(lookalikes):
        clips = conversations.draw(30, 9.6, lookalikes).voices.tolist()
        return sum(any(voice ^ 1 in clip for voice in clip) for clip in clips)

    assert meetings(None) <= 3 and meetings(partners) >= 8


def hum(pitch, seed):
    """A voice is a pitch, in syllables."""
    random, seconds = np.random.default_rng(seed), np.arange(48_000) / 16_000
    syllables = np.repeat(random.uniform(0, 1, 30), 1600)
    return (0.2 * syllables * np.sin(2 * np.pi * pitch * seconds)).astype(np.float32)


def test_the_script_writes_a_model_whose_head_tells_voices_apart(tmp_path, monkeypatch):
    pitches = (250, 1000, 2500)
    with (tmp_path / "voices.jsonl").open("w") as manifest:
        for pitch in pitches:
            soundfile.write(tmp_path / f"{pitch}.wav", hum(pitch, 0), 16_000)
            print(
                json.dumps({"audio_filepath": f"{pitch}.wav", "duration": 3, "speaker": pitch}), file=manifest
            )
    save_folder(seeded_checkpoint(CONFIGS["tdt"], seed=3), tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    options = "--model model --output voiced --device cpu --layers 0 1 --width 16 --steps 160"
    monkeypatch.setattr(
        sys, "argv", ["train-speaker-head", "voices.jsonl", *options.split(), "--batch-seconds=9"]
    )
    runpy.run_path(str(SCRIPT), run_name="__main__")

    model = load_checkpoint(tmp_path / "voiced")
    talk = np.concatenate([hum(pitch, seed)[:32_000] for seed, pitch in enumerate(pitches * 2, 1)])
    turns = torch.tensor(naive_vectors(layer_outputs(model, talk), head_for(model))).view(6, 25, -1)
    vectors = normalize(turns.sum(1))
    cosines = vectors[:3] @ vectors[3:].T
    assert cosines.diag().min() > cosines.fill_diagonal_(0).max() + 0.2
