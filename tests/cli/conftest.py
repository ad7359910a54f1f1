import os

import pytest

from support.command_line import save_clip, save_tiny_model


@pytest.fixture(scope="session")
def command_line_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model") / "tiny")


@pytest.fixture
def workspace(command_line_model, tmp_path, monkeypatch):
    """A working folder with clips/1.wav to clips/3.wav, and the tiny model set through the variables."""
    for name in [name for name in os.environ if name.startswith("TACHY_") and "CACHE" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TACHY_MODEL", str(command_line_model))
    monkeypatch.setenv("TACHY_DEVICE", "cpu")
    monkeypatch.setenv("TACHY_THREADS", "1")
    monkeypatch.chdir(tmp_path)
    for seed in (1, 2, 3):
        save_clip(tmp_path / "clips" / f"{seed}.wav", seed)
    return tmp_path
