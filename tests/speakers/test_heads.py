"""Which head a model has, and the head's graph."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from seeding.weights import seeded_checkpoint
from support.speaker_heads import naive_vectors, seeded_head, with_head
from support.tiny_models import CONFIGS, with_weights
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.errors import ModelError
from tachy_engines.graphs.builder import Graph
from tachy_engines.graphs.speaker_head import speaker_vectors
from tachy_engines.speakers import HEAD_FILE, carry_head, head_for

MODEL = seeded_checkpoint(CONFIGS["tdt"], seed=3)


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_seeded_model_has_no_head(kind):
    assert head_for(seeded_checkpoint(CONFIGS[kind], seed=3)) is None


def test_a_folder_keeps_its_head(tmp_path):
    head = head_for(with_head(MODEL, tmp_path))
    assert (head.layers, head.width) == ((0, 1), 16)
    assert head.fingerprint == seeded_head(MODEL).fingerprint != seeded_head(MODEL, seed=1).fingerprint


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_head_fits_its_encoder_in_any_precision(dtype):
    rounded = with_weights(MODEL, {name: weight.astype(dtype) for name, weight in MODEL.weights.items()})
    assert seeded_head(MODEL).fits(rounded)


def test_only_the_layers_that_a_head_reads_must_be_the_same():
    other = seeded_checkpoint(CONFIGS["tdt"], seed=4).weights
    changed = with_weights(
        MODEL, {name: other[name] for name in other if name.startswith("encoder.layers.1")}
    )
    assert seeded_head(MODEL, layers=(0,)).fits(changed)
    assert not seeded_head(MODEL).fits(changed)
    assert not replace(seeded_head(MODEL), layers=(0, 2)).fits(MODEL)


def test_a_head_left_from_another_model_is_not_used(tmp_path, caplog):
    with_head(MODEL, tmp_path)
    save_folder(seeded_checkpoint(CONFIGS["tdt"], seed=4), tmp_path)
    assert head_for(load_checkpoint(tmp_path)) is None
    assert "another encoder" in caplog.text


def test_a_head_is_carried_to_another_folder(tmp_path):
    model = with_head(MODEL, tmp_path / "first")
    save_folder(model, tmp_path / "second")
    carry_head(model, tmp_path / "second")
    assert head_for(load_checkpoint(tmp_path / "second")).fingerprint == head_for(model).fingerprint


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"version": np.array([2])}, "Upgrade tachy"),
        ({"0.bias": np.zeros(3, np.float32)}, "not a speaker head"),
        ({"2.weight": np.zeros((3, 16), np.float16)}, "not a speaker head"),
        ({"layers": np.array([0])}, "not a speaker head"),
    ],
)
def test_a_bad_file_is_named(tmp_path, change, advice):
    model = with_head(MODEL, tmp_path)
    save_file(load_file(tmp_path / HEAD_FILE) | change, tmp_path / HEAD_FILE)
    with pytest.raises(ModelError, match=f"{HEAD_FILE}.*{advice}"):
        head_for(model)


def test_the_graph_computes_the_head(tmp_path):
    head, graph = seeded_head(MODEL, widths=(24, 40, 16)), Graph("head")
    inputs = [graph.input(name, np.float32, ["frames", 32]) for name in "ab"]
    graph.output("voices", speaker_vectors(inputs, head), ["frames", 16])
    graph.save(tmp_path / "head.onnx")
    a, b = np.random.default_rng(0).normal(size=(2, 9, 32)).astype(np.float32)
    (vectors,) = onnxruntime.InferenceSession(tmp_path / "head.onnx").run(None, {"a": a, "b": b})
    np.testing.assert_allclose(vectors, naive_vectors([a, b], head), atol=1e-5)
