"""`tachy build`, and the folders that it writes."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tachy_engines
from support.tiny_models import tiny_model
from tachy.audio import read_audio, sample_clip_path
from tachy.cli import app
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.errors import ModelError
from tachy_engines.options import EngineOptions
from tachy_engines.plan_folder import describe_build, with_built_options


def tachy(*arguments, **environment):
    command = [sys.executable, "-m", "tachy.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


@pytest.mark.gpu
def test_a_built_folder_runs_without_building_and_recovers_from_a_damaged_plan(tmp_path):
    save_folder(tiny_model("tdt"), tmp_path / "source")
    built, limits = tmp_path / "built", ["--max-clip-seconds", 2.56]
    run = tachy(
        "build",
        "--model",
        tmp_path / "source",
        "--output",
        built,
        "--precision",
        "fp32",
        "--batch-seconds",
        16,
        *limits,
    )
    assert run.returncode == 0, run.stderr
    assert "Checking the engines" in run.stderr
    description = json.loads((built / "plans" / "build.json").read_text())
    assert (description["version"], set(description["plans"])) == (1, {"encoder", "decoder", "joint"})

    transcribe = ["transcribe", sample_clip_path(), "--model", built]
    on_gpu = tachy(*transcribe, "--device", "cuda")
    assert "Building" not in on_gpu.stderr and "Checking" not in on_gpu.stderr
    assert on_gpu.stdout.strip() and on_gpu.stdout == tachy(*transcribe, "--device", "cpu", *limits).stdout

    (built / "plans" / description["plans"]["joint"] / "engine.plan").write_bytes(b"half a plan")
    assert tachy(*transcribe, "--device", "cuda").stdout == on_gpu.stdout


def test_without_a_gpu_it_says_that_none_is_needed(tmp_path):
    run = tachy("build", "--output", tmp_path / "built", CUDA_VISIBLE_DEVICES="")
    assert (run.returncode, "The CPU needs no build" in run.stderr) == (2, True)
    assert not (tmp_path / "built").exists()


def test_a_folders_limits_hold_unless_others_are_given(tmp_path):
    (tmp_path / "plans").mkdir()
    describe_build(tmp_path, EngineOptions("fp32", max_clip_seconds=10, batch_seconds=100), {})
    chosen = with_built_options(tmp_path, EngineOptions(batch_seconds=50, threads=2))
    assert chosen == EngineOptions("fp32", max_clip_seconds=10, batch_seconds=50, threads=2)


@pytest.mark.parametrize("flag", [None, "40"])
def test_an_option_given_at_its_default_wins_over_the_folders(tmp_path, monkeypatch, flag):
    (tmp_path / "plans").mkdir()
    describe_build(tmp_path, EngineOptions("fp32", max_clip_seconds=10), {})
    given = []
    monkeypatch.setattr("tachy_engines.devices.resolve_devices", lambda _: ["cuda:0"])
    monkeypatch.setattr(
        "tachy_engines.devices.open_backend", lambda *call: given.append(call[2]) or io.BytesIO()
    )
    flags = ["--max-clip-seconds", flag, "--precision", "fp16"] if flag else []
    assert CliRunner().invoke(app, ["build", "--model", "starter", *flags]).exit_code == 0
    chosen = with_built_options(tmp_path, *given)
    assert (chosen.max_clip_seconds, chosen.precision) == ((40, "fp16") if flag else (10, "fp32"))


def test_a_build_records_the_limit_that_it_had_by_default(tmp_path):
    (tmp_path / "plans").mkdir()
    describe_build(tmp_path, EngineOptions(), {})
    assert with_built_options(tmp_path, EngineOptions()).max_clip_seconds == 40


@pytest.mark.parametrize(("text", "message"), [('{"version": 2}', "Upgrade tachy"), ("{", "tachy build")])
def test_a_description_that_cannot_be_read_names_the_remedy(tmp_path, text, message):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans" / "build.json").write_text(text)
    with pytest.raises(ModelError, match=message):
        with_built_options(tmp_path, EngineOptions())


def test_builds_are_checked_on_the_packaged_sample_clip():
    copy = np.load(Path(tachy_engines.__file__).parent / "cuda" / "check_clip.npy")
    assert np.array_equal(copy / 32768, read_audio(sample_clip_path()))
