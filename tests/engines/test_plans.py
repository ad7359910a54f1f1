"""Real plans and kernels, built without a GPU."""

import numpy as np
import pytest

from support.tiny_models import CONFIGS, LONGEST, tiny_model, with_weights
from tachy_engines.errors import ModelError
from tachy_engines.live_layout import LiveLayout

pytest.importorskip("tensorrt_rtx", reason="only TensorRT-RTX builds plans without a GPU")

from tachy_engines.cuda import nvrtc, plans
from tachy_engines.cuda.greedy_defines import greedy_defines
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.sizing import encoder_limits


@pytest.mark.parametrize(
    ("kind", "precision"), [("rnnt", "fp32"), ("tdt", "fp16"), ("wav2vec2", "fp16"), ("cache-aware", "fp16")]
)
def test_every_engine_builds(kind, precision, tmp_path):
    model = Plans(tiny_model(kind), precision, "a card", tmp_path)
    limits = encoder_limits(CONFIGS[kind], LONGEST, 16, model.dtype.itemsize)
    recipes = [model.encoder(limits), model.decoder(), model.joint()]
    if layout := LiveLayout.of(CONFIGS[kind], slots=4):
        recipes.append(model.live_encoder(layout))
    for recipe in recipes:
        assert model.fetch(recipe).read_bytes()[1:4] == b"trt"


@pytest.mark.parametrize("kind", ["tdt", "cache-aware"])
def test_the_encoder_builds_with_a_fixed_size_for_full_batches(kind, tmp_path):
    model = Plans(tiny_model(kind), "fp16", "a card", tmp_path)
    recipe = model.encoder(encoder_limits(CONFIGS[kind], LONGEST, 100, model.dtype.itemsize))
    assert len(recipe.profiles) == 2
    assert model.fetch(recipe).read_bytes()[1:4] == b"trt"


def test_a_plan_is_reused_only_while_all_that_it_depends_on_stands(tmp_path, monkeypatch):
    def joint(model, precision="fp16", gpu="a card"):
        chosen = Plans(model, precision, gpu, tmp_path)
        return chosen.fetch(chosen.joint())

    model = tiny_model("rnnt")
    first = joint(model)
    built_at = first.stat().st_mtime_ns
    assert joint(model).stat().st_mtime_ns == built_at
    others = [joint(tiny_model("rnnt", blank_bias=1)), joint(model, "fp32"), joint(model, gpu="another")]
    monkeypatch.setattr("tachy_engines.graphs.GRAPH_VERSION", -1)
    others.append(joint(model))
    monkeypatch.setattr(plans, "RUNTIME", "a later runtime")
    others.append(joint(model))
    assert len({first, *others}) == 6


def test_a_weight_beyond_fp16_is_refused_with_the_remedy(tmp_path):
    model = tiny_model("rnnt")
    model = with_weights(model, {"joint.out.bias": np.full_like(model.weights["joint.out.bias"], 1e6)})
    chosen = Plans(model, "fp16", "a card", tmp_path)
    with pytest.raises(ModelError, match="--precision fp32"):
        chosen.fetch(chosen.joint())


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize(("kind", "half"), [("rnnt", False), ("tdt", True)])
def test_the_kernels_compile(kind, half, architecture):
    greedy = nvrtc.compile_kernels(
        nvrtc.KERNELS / "greedy.cu", architecture, greedy_defines(CONFIGS[kind].head, half)
    )
    assert all(name in greedy for name in (b"begin", b"advance", b"suspend"))
    assert b"store" in nvrtc.compile_kernels(nvrtc.KERNELS / "slot_caches.cu", architecture)
