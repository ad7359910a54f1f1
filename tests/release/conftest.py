"""What users of commit cb067c0 rely on: their programs keep working, and what they stored still opens.

These tests use nothing from `support`, so that they also run against that commit's own code:

    PYTHONPATH=RELEASE/service:RELEASE/engines pytest tests/release

A failure here is a break for users. Mend the code, and leave the test as it is.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tachy.cli import app

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


@pytest.fixture(scope="session")
def stored():
    return FIXTURES / "release-cb067c0"


@pytest.fixture(scope="session")
def oracles():
    return FIXTURES / "oracles"


@pytest.fixture(scope="session")
def speech(oracles):
    """About five seconds of FLAC, for which the tiny models write nonsense."""
    return oracles / "sample.flac"


@pytest.fixture(scope="session")
def streaming_model(oracles):
    """Cache-aware, with a language prompt."""
    return oracles / "nemo/nemotron-3.5-asr-streaming-0.6b.nemo"


@pytest.fixture
def workspace(stored, tmp_path, monkeypatch):
    """The stored files as the working folder, as if the release had written them there."""
    root = shutil.copytree(stored, tmp_path.resolve() / "work")
    made = json.loads((root / "runs.json").read_text())
    for record in root.glob("outputs/**/.*tachy*"):
        record.write_bytes(record.read_bytes().replace(made["root"].encode(), bytes(root)))
    for recording in root.glob("recordings/**/*.flac"):
        os.utime(recording, ns=(made["modified_ns"],) * 2)
    for name in [name for name in os.environ if name.startswith("TACHY_") and name != "TACHY_CACHE_DIR"]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def run(workspace):
    """Runs a command line, by default with the stored model on the CPU, and checks its exit status."""

    def run(line, *more, status=0, stdin=None, **variables):
        variables = {"TACHY_MODEL": "model", "TACHY_DEVICE": "cpu", "TACHY_THREADS": "1"} | variables
        arguments = [*line.split(), *map(str, more)]
        result = CliRunner().invoke(app, arguments, stdin, variables, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run
