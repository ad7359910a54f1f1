from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from tachy.cli import app
from tachy.cli.doctor import _advice
from tachy_engines import devices
from tachy_engines.checkpoints import DEFAULT_MODEL
from tachy_engines.cuda.hardware import Card, Hardware, find_hardware


def report(cache):
    result = CliRunner().invoke(app, ["doctor"], env={"TACHY_CACHE_DIR": str(cache)})
    assert result.exit_code == 0, result.output
    return result.stdout


def test_versions_and_caches(tmp_path):
    text = report(tmp_path / "cache")
    for words in (version("tachy"), f"onnxruntime {version('onnxruntime')}", str(tmp_path), DEFAULT_MODEL):
        assert words in text
    assert f"Usable GPUs   {len(find_hardware().usable())}" in text
    assert "cannot be written" not in text and not (tmp_path / "cache").exists()


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert "Set TACHY_CACHE_DIR" in report(tmp_path / "file" / "cache")


@pytest.mark.parametrize(
    ("cuda", "cards", "missing", "words"),
    [
        (None, [], None, "runs on the CPU"),
        ((13, 0), [], None, "CUDA_VISIBLE_DEVICES"),
        ((12, 4), [Card("L4", 89)], None, "driver 580"),
        ((13, 0), [Card("P100", 60)], None, "compute capability 6.0"),
        ((13, 0), [Card("L4", 89)], "The GPU needs pycuda.", "needs pycuda"),
    ],
)
def test_advice(monkeypatch, cuda, cards, missing, words):
    monkeypatch.setattr(devices, "missing_gpu_packages", lambda: missing)
    advice = " ".join(_advice(Hardware(cuda, cards)))
    assert words in advice and "in place" not in advice


@pytest.mark.gpu
def test_a_gpu_is_described(tmp_path):
    text = report(tmp_path)
    assert "compute capability" in text and "takes cuda:0" in text
