from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from support.tiny_models import CONFIGS, OPTIONS, babble, opened, relative_error, tiny_model
from tachy_engines.backend import Clip
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.graphs.builder import CPU, Graph
from tachy_engines.graphs.eight_bits import round_weights, weight_steps
from tachy_engines.graphs.layers import affine, layer_norm, silu

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.normal(size=(48, 256)).astype(np.float32)
FRAMES = RANDOM.normal(size=(40, 256)).astype(np.float32)


def run(layer, frames, folder, *, eight_bits=True):
    graph = Graph("layer", CPU._replace(eight_bits=eight_bits))
    graph.output("y", layer(graph.input("x", np.float32, ["frames", frames.shape[1]])), ["frames", "outputs"])
    graph.save(folder / "graph.onnx")
    return onnxruntime.InferenceSession(folder / "graph.onnx").run(None, {"x": frames})[0]


def test_a_frame_is_rounded_on_its_own_scale(tmp_path):
    frames = FRAMES * np.float32(10) ** np.arange(-20, 20, dtype=np.float32)[:, None]
    frames[0] = 0
    together = run(lambda x: affine(x, WEIGHT, scale=0.5), frames, tmp_path)
    assert not together[0].any()
    assert (
        max(map(relative_error, together[1:].astype(float), frames[1:].astype(float) @ WEIGHT.T / 2)) < 0.025
    )
    alone = run(lambda x: affine(x, WEIGHT, scale=0.5), frames[7:8], tmp_path)
    np.testing.assert_allclose(alone[0], together[7], rtol=1e-6)


@pytest.mark.parametrize("inputs", [1, 7, 256])
def test_no_pair_of_products_can_overflow_16_bits(inputs, tmp_path):
    """Which a processor without VNNI would clip."""
    weight = np.concatenate([WEIGHT, np.ones((1, 256)), -np.ones((1, 256)), np.zeros((1, 256))], dtype="f")
    weight = weight[:, :inputs]
    rounded = np.pad(round_weights(weight, weight_steps(weight)).astype(int), [(0, 0), (0, inputs % 2)])
    for part in (rounded.clip(min=0), rounded.clip(max=0)):
        assert 255 * np.abs(part[:, ::2] + part[:, 1::2]).max() < 2**15
    loudest = np.ones((3, inputs), np.float32)
    assert relative_error(run(lambda x: affine(x, weight), loudest, tmp_path), loudest @ weight.T) < 0.02


def test_a_huge_bias_in_a_feed_forward_norm_costs_no_precision(tmp_path):
    bias = np.where(np.arange(256) == 3, 200, 0).astype(np.float32)
    norm = {"norm_feed_forward1.weight": np.ones(256, np.float32), "norm_feed_forward1.bias": bias}

    def layer(x):
        return affine(layer_norm(x, norm, "norm_feed_forward1"), WEIGHT, -WEIGHT @ bias)

    assert relative_error(run(layer, FRAMES, tmp_path), run(layer, FRAMES, tmp_path, eight_bits=False)) < 0.02


@pytest.mark.parametrize("gain", [0.5, 20])
def test_neither_side_of_a_silu_is_clipped(gain, tmp_path):
    frames = FRAMES * np.float32(gain)
    expected = frames / (1 + np.exp(-frames.astype(float))) @ WEIGHT.T
    assert relative_error(run(lambda x: affine(silu(x), WEIGHT), frames, tmp_path), expected) < 0.02


@pytest.mark.parametrize("kind", CONFIGS)
def test_every_kind_of_model_runs_close_to_fp32_whatever_shares_its_batch(kind):
    model, random = tiny_model(kind), np.random.default_rng(1)
    clip, loud = Clip(babble(random, 20_000) / 50), Clip(babble(random, 22_000) * 3)
    (exact,) = CpuEncoder(model, OPTIONS).encode([clip])
    (rounded,) = CpuEncoder(model, replace(OPTIONS, precision="int8")).encode([clip])
    assert 1e-4 < relative_error(rounded, exact) < 0.1
    with opened(model, "cpu", precision="int8") as backend:
        (alone,) = backend.step([clip]).result()
        _, beside, empty = backend.step([loud, clip, Clip(np.zeros(0, np.float32))]).result()
    assert len(alone.ids) and not len(empty.ids)
    assert (beside.ids.tolist(), beside.frames.tolist()) == (alone.ids.tolist(), alone.frames.tolist())
    np.testing.assert_allclose(beside.log_probs, alone.log_probs, atol=1e-5)
