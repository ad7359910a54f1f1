"""Real plans and kernels, built without a GPU."""

import logging
import re
from dataclasses import replace

import numpy as np
import pytest

from seeding.shapes import PUBLISHED_SHAPES
from seeding.weights import seeded_checkpoint
from support.tiny_models import CONFIGS, LONGEST, tiny_model, with_weights
from tachy_engines.errors import ModelError
from tachy_engines.live_layout import LiveLayout

pytest.importorskip("tensorrt_rtx", reason="only TensorRT-RTX builds plans without a GPU")

from tachy_engines.cuda import nvrtc, plans
from tachy_engines.cuda.greedy_defines import greedy_defines
from tachy_engines.cuda.plans import PlanRecipe, Plans
from tachy_engines.cuda.sizing import BATCH_SECONDS, SCRATCH_PER_LARGEST_TENSOR, encoder_limits
from tachy_engines.graphs.builder import Graph
from tachy_engines.graphs.encoder import largest_tensor_bytes


@pytest.fixture(autouse=True)
def portable(monkeypatch):
    """Call it to get the plans of data-centre TensorRT."""
    monkeypatch.delenv("TACHY_PORTABLE", raising=False)
    return lambda: monkeypatch.setenv("TACHY_PORTABLE", "1")


@pytest.mark.parametrize(
    ("kind", "precision"), [("rnnt", "fp32"), ("tdt", "fp16"), ("wav2vec2", "fp16"), ("cache-aware", "fp16")]
)
def test_every_portable_engine_builds_with_no_warning(kind, precision, portable, tmp_path, caplog):
    portable()
    model = Plans(tiny_model(kind), precision, "a card", tmp_path)
    limits = encoder_limits(CONFIGS[kind], LONGEST, 16, model.dtype.itemsize, portable=True)
    recipes = [model.encoder(limits), model.decoder(), model.joint()]
    if kind == "wav2vec2":
        limits = encoder_limits(CONFIGS[kind], LONGEST, 16, 2, one_profile=True, portable=True)
        recipes.append(model.encoder(limits, frozen=True))
    if layout := LiveLayout.of(CONFIGS[kind], slots=4):
        recipes.append(model.live_encoder(layout))
    for recipe in recipes:
        assert model.fetch(recipe).read_bytes()[1:4] == b"trt"
    assert warnings(caplog) == []


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_the_builder_asks_for_no_more_scratch_than_was_budgeted(portable, tmp_path, caplog):
    """The default model's profiles and widths. Its layers share their scratch, so one stands for all."""
    portable()
    config = PUBLISHED_SHAPES["parakeet-tdt-0.6b-v3"]
    config = replace(config, encoder=replace(config.encoder, layers=1), head=CONFIGS["tdt"].head)
    model = Plans(seeded_checkpoint(config, seed=1), "fp16", "a card", tmp_path)
    limits = encoder_limits(config, 63 * 10_240, BATCH_SECONDS, 2, portable=True)
    with caplog.at_level(logging.DEBUG, "tachy"):
        model.fetch(model.encoder(limits))
    figures = [int(figure) for figure in re.findall(r"Total Activation Memory: (\d+)", caplog.text)]
    assert len(figures) == 3 and warnings(caplog) == []
    for figure, (rows, samples) in zip(figures, limits.general, strict=True):
        assert figure <= SCRATCH_PER_LARGEST_TENSOR * rows * largest_tensor_bytes(config, samples, 2) < 2.8e9


def test_a_corner_that_cannot_exist_would_be_warned_of(portable, tmp_path, caplog):
    portable()
    graph = Graph("sum")
    one, other = (graph.input(name, np.float32, [name]) for name in ("one", "other"))
    graph.output("total", one.slice(0, 0, other.size(0)).reshape(other.size(0)) + other, ["other"])
    recipe = PlanRecipe("sum", lambda: graph, [{"one": (2, 4, 8), "other": (2, 4, 16)}])
    Plans(tiny_model("tdt"), "fp16", "a card", tmp_path).fetch(recipe)
    assert any("not self-consistent" in warning for warning in warnings(caplog))


def test_turing_alone_gets_a_plan_of_its_own(tmp_path):
    def size(architecture):
        model = Plans(
            tiny_model("tdt"), "fp16", f"a card of {architecture}", tmp_path, architecture=architecture
        )
        return model.fetch(model.joint()).stat().st_size

    assert size(75) != size(86) == size(89)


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
