from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from tachy.cli import app
from tachy.cli.doctor import _advice
from tachy_engines import devices
from tachy_engines.checkpoints import DEFAULT_MODEL


def report(cache):
    result = CliRunner().invoke(app, ["doctor"], env={"TACHY_CACHE_DIR": str(cache)})
    assert result.exit_code == 0, result.output
    return result.stdout


def test_versions_and_caches(tmp_path):
    text = report(tmp_path / "cache")
    for words in (version("tachy"), f"onnxruntime {version('onnxruntime')}", str(tmp_path), DEFAULT_MODEL):
        assert words in text
    assert f"Usable GPUs   {devices.gpu_count()}" in text
    assert "cannot be written" not in text and not (tmp_path / "cache").exists()


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert "Set TACHY_CACHE_DIR" in report(tmp_path / "file" / "cache")


@pytest.mark.parametrize(
    ("cuda", "gpus", "missing", "words"),
    [
        (None, 0, [], "runs on the CPU"),
        ((13, 0), 0, [], "CUDA_VISIBLE_DEVICES"),
        ((12, 4), 1, [], "driver 580"),
        ((13, 0), 1, ["pycuda"], "needs pycuda. In tachy's folder run `pip install"),
    ],
)
def test_advice(monkeypatch, cuda, gpus, missing, words):
    monkeypatch.setattr(devices, "missing_gpu_packages", lambda: missing)
    advice = " ".join(_advice(cuda, gpus))
    assert words in advice and "in place" not in advice


@pytest.mark.gpu
def test_a_gpu_is_described(tmp_path):
    text = report(tmp_path)
    assert "compute capability" in text and "takes cuda:0" in text
