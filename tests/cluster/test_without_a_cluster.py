"""What needs no running Ray."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.command_line import save_clip, save_tiny_model, tachy
from tachy.audio import Excerpt
from tachy.cluster.shares import MAX_RECORDINGS, divide
from tachy_engines.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")

EVERYTHING_BUT_RAY = """
import importlib, pkgutil, sys, tachy
from tachy.cli import app

app(["transcribe", sys.argv[1], "--model", sys.argv[2], "--device", "cpu"], standalone_mode=False)
others = ("tachy.cluster.", "tachy.cli.__main__", "tachy.adaptation.", "tachy.losses")
for module in pkgutil.walk_packages(tachy.__path__, "tachy."):
    if not module.name.startswith(others):
        importlib.import_module(module.name)
assert "tachy.server.single" in sys.modules and "ray" not in sys.modules
sys.modules["ray"] = None
sys.exit(app(["transcribe", sys.argv[1], "--ray", "auto"], standalone_mode=False))
"""


def test_nothing_else_imports_ray_and_its_absence_is_explained(tmp_path):
    arguments = [save_clip(tmp_path / "a.wav", 0), save_tiny_model(tmp_path / "model")]
    run = subprocess.run(
        [sys.executable, "-c", EVERYTHING_BUT_RAY, *arguments], capture_output=True, text=True
    )
    assert run.returncode == 2, run.stderr
    assert run.stdout.strip()
    assert "pip install '.[ray]'" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ray", "auto", "--live"], "Leave out --live or --ray"),
        (["--ray", "auto", "--device", "cuda:0,1"], "use auto, cpu or cuda"),
        (["--ray", "ray://127.0.0.1:10001"], "HOST:PORT"),
        (["--ray", "127.0.0.1:99999"], "HOST:PORT"),
        (["--ray", ""], "HOST:PORT"),
    ],
)
def test_wrong_usage_is_refused_before_ray_starts(tmp_path, monkeypatch, arguments, message):
    monkeypatch.delattr(pytest.importorskip("ray"), "init")
    result = tachy("transcribe", save_clip(tmp_path / "a.wav", 0), *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"port": 80}, "http_options"),
        ({"max_stream": 4}, "Unknown args: max_stream"),
        ({"threads": "many"}, "Bad threads"),
        ({"max-requests": 0}, "max-requests"),
        ({"api_key": None}, "api_key is empty"),
        ({"device": "cuda:1"}, "use auto, cpu or cuda"),
    ],
)
def test_wrong_serve_args_are_named(args, message):
    pytest.importorskip("ray")
    from tachy.cluster.serve import build

    with pytest.raises(OptionError, match=message):
        build({"device": "cpu"} | args)


def test_shares_keep_the_order_and_are_sized_by_audio():
    sources = [Excerpt(f"/{index}.wav", 0, 10.0) for index in range(6000)]
    for device, replicas, size in [("cpu", 2, 30), ("cuda", 1, 1440), ("cuda", 10, 150)]:
        shares = divide(sources, device, replicas)
        assert [source for share in shares for source in share] == sources
        assert {len(share) for share in shares[:-1]} == {size}
    assert max(map(len, divide(["/absent.wav"] * 20_000, "cuda", 1))) == MAX_RECORDINGS


def test_sources_mean_the_same_on_another_node():
    reading, writing = os.pipe()
    os.write(writing, b"substituted")
    os.close(writing)
    sources = ["a.wav", Excerpt("b.wav", 1, 2), io.BytesIO(b"piped"), f"/dev/fd/{reading}"]
    moved = [source for share in divide(sources, "cpu", 1) for source in share]
    os.close(reading)
    here = Path.cwd()
    assert moved == [str(here / "a.wav"), Excerpt(str(here / "b.wav"), 1, 2), b"piped", b"substituted"]
