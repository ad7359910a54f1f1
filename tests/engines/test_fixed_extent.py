"""The form of the encoder that a GPU runs full batches in, computed on the CPU."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from seeding.weights import seeded_checkpoint
from support.tiny_models import CONFIGS, LONGEST, OPTIONS, babble
from tachy_engines.backend import Clip
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.graphs.builder import FP32
from tachy_engines.graphs.encoder import encoder_graph


@pytest.mark.parametrize("kind", ["tdt", "cache-aware"])
@pytest.mark.parametrize("stages", [2, 3, 4])
def test_each_row_comes_out_as_it_would_alone(kind, stages, tmp_path):
    config = replace(CONFIGS[kind], encoder=replace(CONFIGS[kind].encoder, subsampling_stages=stages))
    model, random = seeded_checkpoint(config, seed=1), np.random.default_rng(0)
    encoder_graph(model, FP32, LONGEST, extent=True).save(tmp_path / "graph.onnx")
    session, alone = onnxruntime.InferenceSession(tmp_path / "graph.onnx"), CpuEncoder(model, OPTIONS)
    for width, spare in [(10_240, 0), (LONGEST, 5)]:
        lengths, spoilt = [width, width, width - 1, 0, 4000, width, width], 5
        samples = np.stack([babble(random, width) for _ in lengths])
        samples[spoilt] = np.nan
        rows = len(lengths)
        inputs = {
            "samples": samples,
            "lengths": np.int32(lengths),
            "prompts": np.zeros(rows, np.int32),
            "extent": np.zeros((rows * config.encoder.frames(width) + spare, rows + spare), np.int32),
        }
        (encoded,) = session.run(None, {given.name: inputs[given.name] for given in session.get_inputs()})
        for row, length in enumerate(lengths):
            if length and row != spoilt:
                (expected,) = alone.encode([Clip(samples[row, :length])])
                np.testing.assert_allclose(encoded[row, : len(expected)], expected, atol=1e-4)
