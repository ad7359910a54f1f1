"""What the scripts decide before, and without, a real installation."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def clone(tmp_path):
    """Set up for the CPU, with a `tachy` that prints what it was given."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    venv.create(tmp_path / ".venv", symlinks=True)
    for copy in ("pyproject.toml", ".venv/installed-"):
        shutil.copy(ROOT / "pyproject.toml", tmp_path / copy)
    tachy = tmp_path / ".venv/bin/tachy"
    tachy.write_text('#!/bin/sh\necho "$@" runtime="$TACHY_RUNTIME"\n')
    tachy.chmod(0o755)
    return tmp_path


def run(*command, **variables):
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return subprocess.run(command, env=kept | variables, capture_output=True, text=True, timeout=60)


def test_a_failed_gpu_install_is_explained_and_tachy_still_runs(clone):
    for _ in range(2):  # It is tried again, as the cause may have been mended.
        result = run(clone / "scripts/run", "doctor", TACHY_EXTRA="rtx", CXX="no-such-compiler")
        assert (result.returncode, result.stdout) == (0, "doctor runtime=rtx\n")
        assert "there is no no-such-compiler. On Debian: apt install g++" in result.stderr
        assert "TACHY_EXTRA= to stay on the CPU" in result.stderr


@pytest.mark.parametrize(("extra", "runtime"), [("gpu", "tensorrt"), ("rtx", "rtx"), ("", "")])
def test_the_extra_chooses_the_runtime_where_both_are_installed(clone, extra, runtime):
    for name in ("gpu", "rtx"):
        shutil.copy(ROOT / "pyproject.toml", clone / f".venv/installed-{name}")
    result = run(clone / "scripts/run", "serve", TACHY_EXTRA=extra)
    assert (result.stdout, result.stderr) == (f"serve runtime={runtime}\n", "")


def test_an_unknown_extra_is_refused(clone):
    for result in (
        run(clone / "scripts/run", "doctor", TACHY_EXTRA="cuda"),
        run(sys.executable, ROOT / "scripts/install-gpu", "cuda"),
    ):
        assert result.returncode == 2 and "'cuda'. Use gpu" in result.stderr
