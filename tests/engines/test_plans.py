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
from tachy_engines.cuda.packed_program import fetch_program
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.sizing import BATCH_SECONDS, estimated_scratch, row_limits
from tachy_engines.graphs.builder import Graph
from tachy_engines.graphs.conformer_packed import can_pack


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("kind", "precision", "architecture"),
    [("rnnt", "fp32", 90), ("tdt", "fp16", 75), ("wav2vec2", "fp16", 75), ("cache-aware", "fp16", 89)],
)
def test_every_engine_builds_with_no_warning(kind, precision, architecture, tmp_path, caplog):
    model = Plans(tiny_model(kind), precision, "a card", tmp_path, architecture=architecture)
    recipes = [model.decoder(), model.joint()]
    if precision == "fp16" and can_pack(CONFIGS[kind]):
        recipes += fetch_program(model, LONGEST).recipes()
    else:
        recipes.append(model.encoder(row_limits(CONFIGS[kind], LONGEST, 16, model.dtype.itemsize)))
    if kind == "wav2vec2":
        recipes.append(model.encoder(row_limits(CONFIGS[kind], LONGEST, 16, 2, profiles=1), frozen=True))
    if layout := LiveLayout.of(CONFIGS[kind], slots=4):
        recipes.append(model.live_encoder(layout))
    for recipe in recipes:
        assert model.fetch(recipe).read_bytes()[1:4] == b"trt"
    assert warnings(caplog) == []


def test_the_builder_asks_for_no_more_scratch_than_was_budgeted(tmp_path, caplog):
    """The default model's widths, in rows. Its layers share their scratch, so one stands for all."""
    config = PUBLISHED_SHAPES["parakeet-tdt-0.6b-v3"]
    config = replace(config, encoder=replace(config.encoder, layers=1), head=CONFIGS["tdt"].head)
    model = Plans(seeded_checkpoint(config, seed=1), "fp16", "a card", tmp_path)
    limits = row_limits(config, 63 * 10_240, BATCH_SECONDS, 2)
    with caplog.at_level(logging.DEBUG, "tachy"):
        model.fetch(model.encoder(limits))
    figures = [int(figure) for figure in re.findall(r"Total Activation Memory: (\d+)", caplog.text)]
    assert len(figures) == 3 and warnings(caplog) == []
    assert max(figures) <= estimated_scratch(limits, 2) < 2.8e9


def test_a_corner_that_cannot_exist_would_be_warned_of(tmp_path, caplog):
    graph = Graph("sum")
    one, other = (graph.input(name, np.float32, [name]) for name in ("one", "other"))
    graph.output("total", one.slice(0, 0, other.size(0)).reshape(other.size(0)) + other, ["other"])
    recipe = plans.PlanRecipe("sum", lambda: graph, [{"one": (2, 4, 8), "other": (2, 4, 16)}])
    Plans(tiny_model("tdt"), "fp16", "a card", tmp_path).fetch(recipe)
    assert any("not self-consistent" in warning for warning in warnings(caplog))


def test_turing_alone_gets_a_plan_of_its_own(tmp_path):
    def size(architecture):
        model = Plans(tiny_model("tdt"), "fp16", f"a {architecture}", tmp_path, architecture=architecture)
        return model.fetch(model.joint()).stat().st_size

    assert size(75) != size(86) == size(89)


def test_a_packed_encoders_plans_serve_any_layer_and_any_weights(tmp_path):
    def program(layers, seed):
        config = replace(CONFIGS["tdt"], encoder=replace(CONFIGS["tdt"].encoder, layers=layers))
        model = Plans(seeded_checkpoint(config, seed), "fp16", "a card", tmp_path, architecture=90)
        return fetch_program(model, LONGEST)

    shallow, deep = program(3, seed=1), program(6, seed=2)
    assert len(deep.runs) == len(shallow.runs) + 3 * 4 and deep.file != shallow.file
    digests = [{recipe.digest for recipe in one.recipes()} for one in (shallow, deep)]
    assert (
        len(digests[1]) == 7 and len(digests[1] - digests[0]) <= 1
    )  # That one holds the subsampling's gain.


def test_programs_of_one_encoder_share_its_weights(tmp_path):
    def weights(model, longest=LONGEST, frozen=False):
        chosen = Plans(model, "fp16", "a card", tmp_path)
        return {file.resolve(strict=True) for file in fetch_program(chosen, longest, frozen=frozen).weights}

    model = tiny_model("tdt")
    first = weights(model)
    assert weights(model, frozen=True) < first
    adapted = with_weights(model, {"joint.enc.bias": model.weights["joint.enc.bias"] + 1})
    assert len(weights(adapted) - first) == 1
    assert len(weights(model, 4 * LONGEST) - first) == 2 * model.config.encoder.layers  # The positions.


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
