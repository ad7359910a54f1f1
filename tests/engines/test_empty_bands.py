"""Telephone audio leaves the upper mel bands on their floor, where rounding outweighs the sound."""

import numpy as np
import onnxruntime
import pytest

from seeding.weights import seeded_checkpoint
from support.tiny_models import CONFIGS
from tachy_engines.graphs.builder import CPU, Graph
from tachy_engines.graphs.mel import clip_features


@pytest.mark.parametrize("seconds", [10, 16, 26])
def test_an_empty_band_is_centred_like_any_other(tmp_path, seconds):
    model, graph = seeded_checkpoint(CONFIGS["tdt"], seed=3), Graph("features", CPU)
    inputs = graph.input("samples", np.float32, ["rows", "n"]), graph.input("lengths", np.int32, ["rows"])
    features, _ = clip_features(*inputs, model.config.encoder.mel, model.weights)
    graph.output("features", features, ["rows", "frames", "bands"])
    graph.save(tmp_path / "features.onnx")
    time = np.arange(seconds * 16_000) / 16_000
    hum = np.float32(0.01 * np.sin(2 * np.pi * 300 * time) * np.hanning(len(time)))
    session = onnxruntime.InferenceSession(tmp_path / "features.onnx")
    ((features,),) = session.run(None, {"samples": hum[None], "lengths": np.int32([len(hum)])})
    assert np.abs(features.mean(0)).max() < 0.01
