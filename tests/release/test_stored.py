"""Files that the release wrote open whole."""

import json
import os
import shutil
from pathlib import Path

import pytest

import tachy
from tachy_engines.options import EngineOptions
from tachy_engines.plan_folder import with_built_options

RUNS = json.loads((Path(__file__).parents[1] / "fixtures/release-cb067c0/runs.json").read_text())["runs"]


def results_in(output):
    """The lines of a file, or the files of a folder."""
    if output.is_file():
        return dict(enumerate(output.read_bytes().splitlines(keepends=True)))
    files = [path for path in output.rglob("[!.]*") if path.is_file()]
    return {path.relative_to(output): path.read_bytes() for path in files}


def spoil_unnoticed(path):
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_model_folder_is_the_model_that_it_was_written_from(stored, oracles, speech):
    with (
        tachy.load(stored / "model", "cpu") as kept,
        tachy.load(oracles / "transformers/parakeet-rnnt-0.6b", "cpu") as source,
    ):
        assert kept.checkpoint.fingerprint == source.checkpoint.fingerprint
        assert kept.checkpoint.vocabulary.encode("the river") == source.checkpoint.vocabulary.encode(
            "the river"
        )
        assert kept.transcribe(speech).words == source.transcribe(speech).words != []


def test_a_built_folder_keeps_its_model_and_its_limits(stored, streaming_model, speech):
    limits = EngineOptions(precision="fp32", max_clip_seconds=2.56, batch_seconds=16, chunk_ms=560)
    assert with_built_options(stored / "built", EngineOptions()) == limits
    with tachy.load(stored / "built", "cpu") as kept, tachy.load(streaming_model, "cpu") as source:
        assert kept.checkpoint.fingerprint == source.checkpoint.fingerprint
        assert kept.transcribe(speech, language="en") == source.transcribe(speech, language="en")


@pytest.mark.parametrize("output", RUNS)
def test_a_killed_run_is_resumed(run, workspace, output):
    command, path = f"transcribe {RUNS[output]} --output", workspace / "outputs" / output
    run(command, f"afresh/{output}")
    finished = results_in(path)
    assert len(finished) == 2
    for recording in workspace.glob("recordings/*.flac"):
        spoil_unnoticed(recording)  # These are done, and reading them again would fail.

    run(command, f"outputs/{output}")
    assert results_in(path) == results_in(workspace / "afresh" / output) | finished
    assert len(results_in(path)) == 4
    assert "4 of 4" in run(command, f"outputs/{output}").stderr


@pytest.mark.parametrize(
    ("output", "change"),
    [
        ("all.txt", "--live"),
        ("all.jsonl", "--channels separate"),
        ("options.jsonl", "--boost another"),
        ("srt/", "--language en"),
        ("vtt/", "--model other"),
    ],
)
def test_a_killed_run_remembers_its_settings(run, workspace, output, change):
    shutil.copytree(workspace / "model", workspace / "other")
    finished = results_in(workspace / "outputs" / output)
    refusal = run(f"transcribe {RUNS[output]} {change} --output outputs/{output}", status=2).stderr
    assert f"another {change.split()[0]}" in refusal
    assert results_in(workspace / "outputs" / output) == finished
