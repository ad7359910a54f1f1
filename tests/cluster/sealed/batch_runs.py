"""`tachy transcribe --ray` beside a local run."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.command_line import TACHY, records, save_clip, tachy
from support.ray_cluster import eventually
from tachy_engines.devices import gpu_count


@pytest.fixture
def options(model, tmp_path, monkeypatch):
    """The paths are relative to a folder that the workers are not in."""
    monkeypatch.chdir(tmp_path)
    return ["--model", os.path.relpath(model), "--device", "cpu", "--max-clip-seconds", "2.56"]


@contextmanager
def started(*arguments, stdout=subprocess.PIPE):
    pipes = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*TACHY, "transcribe", *arguments], **pipes) as run:
        try:
            yield run
        finally:
            run.kill()


def comparable(text):
    """A confidence's last digit may depend on the rest of its batch."""
    lines = records(text)
    for word in (word for line in lines for word in line.get("words", ())):
        word["confidence"] = pytest.approx(word["confidence"], abs=2e-3)
    return lines


def complaints(stderr):
    return [line for line in stderr.splitlines() if line.startswith(("warning:", "error:"))]


def reader_of(pipe):
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        with suppress(OSError):
            if link.readlink() == pipe and (pid := int(link.parts[2])) != os.getpid():
                return pid
    return None


def test_results_errors_and_resuming_equal_a_local_run(cluster, options):
    for seed in range(12):
        save_clip(Path(f"calls/{seed}.wav"), seed, 1 + seed / 2)
    Path("calls/5.wav").write_text("not audio")
    lines = [{"audio_filepath": "calls/9.wav", "offset": 1, "duration": 2}, {"audio_filepath": "late.wav"}]
    Path("list.jsonl").write_text("\n".join([*map(json.dumps, lines), "{"]))
    arguments = ["calls", "list.jsonl", "--format", "jsonl", "--boost", "\N{SNOWMAN}", *options]
    arguments += ["--max-audio-seconds", "6.2"]

    first_word = records(tachy("transcribe", *arguments).stdout)[0]["words"][0]["word"]
    arguments += ["--replace", f"{first_word}=card", "--numbers", "digits", "--redact", "numbers"]
    arguments += ["--speakers", "1"]

    local = tachy("transcribe", *arguments)
    assert records(local.stdout)[0]["words"][0]["word"] == "card"
    assert records(local.stdout)[0]["words"][0]["speaker"] == 0
    assert len({line["text"] for line in records(local.stdout) if "text" in line}) == 11
    assert len(complaints(local.stderr)) == 5
    with started(*arguments, "--ray", cluster, "--output", "out.jsonl") as run:
        stdout, stderr = run.communicate()
    assert (run.returncode, stdout) == (1, ""), stderr
    assert "Replicas that fit now: 2" in stderr
    assert complaints(stderr) == complaints(local.stderr)
    assert records(Path("out.jsonl").read_text()) == comparable(local.stdout)

    save_clip(Path("late.wav"), 20)
    with started(*arguments, "--ray", cluster, "--output", "out.jsonl") as run:
        assert "Resuming: 11 of 15" in run.communicate()[1]
    local = tachy("transcribe", *arguments)
    assert records(Path("out.jsonl").read_text()) == comparable(local.stdout)


def test_killing_a_worker_loses_and_doubles_nothing(cluster, options):
    """One input is a pipe, which holds its worker in the middle of a share until the kill."""
    paths = [str(save_clip(Path(f"{seed}.wav"), seed)) for seed in range(40)]
    expected = tachy("transcribe", *paths, *options, "--format", "jsonl").stdout
    assert len({line["text"] for line in records(expected)}) == 40
    pipe, output = Path("22.wav").resolve(), Path("out.jsonl")
    audio = pipe.read_bytes()
    pipe.unlink()
    os.mkfifo(pipe)

    arguments = [*paths, *options, "--format", "jsonl", "--ray", cluster]
    with output.open("w") as stdout, started(*arguments, stdout=stdout) as run:
        with pipe.open("wb"):
            worker = eventually(lambda: reader_of(pipe))
            eventually(output.read_text)
            assert worker != run.pid
            os.kill(worker, signal.SIGKILL)
            eventually(lambda: not Path(f"/proc/{worker}").exists())
        pipe.write_bytes(audio)
        stderr = run.communicate()[1]
    assert run.returncode == 0, stderr
    assert records(output.read_text()) == comparable(expected)


def test_a_worker_that_cannot_open_its_model_gives_one_line(cluster, options):
    with started(save_clip(Path("a.wav"), 0), "--model", "absent.nemo", "--ray", cluster) as run:
        stdout, stderr = run.communicate()
    assert (run.returncode, stdout) == (2, "")
    using, error = stderr.splitlines()[-2:]
    assert "Traceback" not in stderr and "Warning" not in stderr
    assert using == "Using absent.nemo on cuda through Ray. Replicas that fit now: 1."
    assert error.startswith("error: Cannot load the model" if gpu_count() else "error: No NVIDIA GPU")
