"""Training a speaker head, on tiny seeded models."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from seeding.weights import seeded_checkpoint
from support.tiny_models import CONFIGS, CONFORMER, OPTIONS, RNNT, babble
from tachy_engines.backend import Clip
from tachy_engines.config import ModelConfig
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.training.speakers.first_layers import FirstLayers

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
