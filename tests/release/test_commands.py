"""Every command, flag and variable of the release, and its exit statuses. test_routes.py runs `serve`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

ENGINE = "model device precision max-clip-seconds batch-seconds memory-gb chunk-ms"
RECOGNITION = f"{ENGINE} threads max-streams boost-file language max-audio-seconds max-file-mb"
SETTINGS = {
    "transcribe": f"{RECOGNITION} format channels ray",
    "eval": f"{RECOGNITION} normalizer",
    "align": f"{ENGINE} threads format language",
    "adapt": f"{ENGINE} threads steps learning-rate strength language",
    "build": f"{ENGINE} max-streams",
    "serve": f"""{ENGINE} threads host port workers api-key allow-origin max-upload-mb max-audio-seconds
        max-queued-seconds max-requests max-streams idle-seconds drain-seconds""",
}
"""Flags that are also variables."""


def variable(name):
    return "TACHY_" + name.upper().replace("-", "_")


@pytest.fixture(params=["flags", "variables"])
def run_with(request, run, streaming_model):
    """Runs a command with these settings and all the engine's, given in one of the two ways."""

    def run_with(line, settings, status=0):
        engine = {"model": streaming_model, "device": "cpu", "precision": "fp32", "max-clip-seconds": 40}
        settings = engine | {"batch-seconds": 80, "memory-gb": 1, "chunk-ms": 560} | settings
        if request.param == "flags":
            return run(line, *(f"--{name}={value}" for name, value in settings.items()), status=status)
        return run(line, status=status, **{variable(name): str(value) for name, value in settings.items()})

    return run_with


@pytest.fixture
def manifest(workspace):
    lines = [{"audio_filepath": "recordings/1.flac", "text": "the morning", "lang": "en"}] * 9
    lines += [{"audio_filepath": "recordings/later/3.flac", "offset": 0.25, "duration": 0.5, "text": "river"}]
    Path("texts.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize("command", SETTINGS)
def test_help_lists_every_setting(run, monkeypatch, command):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 300)
    words = set(re.findall(r"[\w-]+", run(f"{command} --help").stdout))
    names = SETTINGS[command].split()
    assert {f"--{name}" for name in names} | set(map(variable, names)) <= words


def test_version_help_and_doctor(run, tmp_path):
    assert re.fullmatch(r"tachy \S+\n", run("--version").stdout)
    assert all(command in run("-h").stdout for command in [*SETTINGS, "doctor"])
    assert "elsewhere" in run("doctor", TACHY_CACHE_DIR=str(tmp_path / "elsewhere")).stdout.replace("\n", "")


def test_transcribe_with_every_setting(run_with):
    settings = {"format": "jsonl", "channels": "separate", "language": "en", "boost-file": "phrases.txt"}
    settings |= {"max-audio-seconds": 10, "max-file-mb": 0.01, "threads": 1, "max-streams": 2}
    result = run_with("transcribe recordings --boost river --boost train", settings, status=1)
    first, too_large, *_ = map(json.loads, result.stdout.splitlines())
    assert (first["audio_filepath"], first["duration"]) == ("recordings/1.flac", 1.0)
    assert first["language"].startswith("en") and first["channels"] == [{"channel": 0, "text": first["text"]}]
    assert first["words"][0].keys() >= {"word", "start", "end", "confidence", "channel"}
    assert too_large.keys() == {"audio_filepath", "error"}
    assert "--ray" in run_with("transcribe recordings --live", {"ray": "no address"}, status=2).stderr


def test_inputs_formats_and_outputs(run, speech):
    text = run("transcribe", speech).stdout
    assert text.strip() and run("transcribe -", stdin=speech.read_bytes()).stdout == text
    assert len(run("transcribe recordings excerpts.jsonl", speech).stdout.splitlines()) == 9
    piped = [sys.executable, "-m", "tachy.cli", "transcribe", "-", "--format=jsonl", "--model=model"]
    listed = subprocess.check_output([*piped, "--device=cpu"], input=Path("excerpts.jsonl").read_bytes())
    assert [json.loads(line)["offset"] for line in listed.splitlines()] == [0, 0.25, 0.25, 0]

    Path("mine.txt").write_text("my notes\n")
    run("transcribe --output mine.txt", speech, status=2)
    run("transcribe --output mine.txt --overwrite", speech)
    assert Path("mine.txt").read_text() == text
    for name, start in [("a.srt", "1\n00:00:0"), ("a.vtt", "WEBVTT"), ("a.json", '{"audio_filepath"')]:
        run("transcribe -o", name, speech)
        assert Path(name).read_text().startswith(start)


def test_live(run, speech):
    words = run("transcribe --live", speech).stdout.split()
    raw = soundfile.read(speech, dtype="int16")[0].tobytes()
    assert (
        run("transcribe --live - --encoding s16 --sample-rate 16000", stdin=raw).stdout.split() == words != []
    )
    lines = run("transcribe --live - --format jsonl", stdin=speech.read_bytes()).stdout.splitlines()
    assert json.loads(lines[0]).keys() >= {"audio_filepath", "start", "duration", "text", "words"}


@pytest.mark.parametrize("encoding", ["s24", "s32", "u8", "f32", "mulaw", "alaw"])
def test_raw_encodings(run, encoding):
    assert not run("transcribe --live - --encoding", encoding, stdin=bytes(1200)).stdout.strip()


def test_eval_with_every_setting(run, run_with, manifest):
    settings = {"normalizer": "basic", "language": "en", "boost-file": "phrases.txt", "threads": 1}
    settings |= {"max-audio-seconds": 10, "max-file-mb": 1, "max-streams": 2}
    report = json.loads(run_with("eval texts.jsonl --live --boost river", settings).stdout)
    assert report["wer"] == pytest.approx(
        (report["substitutions"] + report["deletions"] + report["insertions"]) / 19, abs=1e-3
    )
    known = {"reference_words": 19, "utterances": 10, "failed": 0, "audio_seconds": 9.5}
    assert report.items() >= (known | {"normalizer": "basic", "device": "cpu", "live": True}).items()
    assert report["wall_seconds"] > 0 and report["rtfx"] > 0 and report["model"].endswith(".nemo")


@pytest.mark.parametrize(("given", "used"), [("auto", "english"), ("english", "english"), ("none", "none")])
def test_normalizers(run, manifest, given, used):
    result = run("eval - --normalizer", given, stdin=Path("texts.jsonl").read_bytes())
    assert json.loads(result.stdout)["normalizer"] == used


def test_align_with_every_setting(run, run_with):
    Path("said.txt").write_text("The morning")
    run_with(
        "align recordings/1.flac said.txt --output timed", {"format": "jsonl", "language": "en", "threads": 1}
    )
    assert [word["word"] for word in json.loads(Path("timed").read_text())["words"]] == ["The", "morning"]
    start, end, confidence, word = run("align recordings/1.flac said.txt").stdout.splitlines()[0].split("\t")
    assert float(start) <= float(end) and 0 <= float(confidence) <= 1 and word == "The"
    run("align recordings/1.flac said.txt -o timed.vtt")
    assert Path("timed.vtt").read_text().startswith("WEBVTT")
    run("align absent.flac said.txt", status=1)


def test_adapt_with_every_setting(run, run_with, manifest):
    settings = {"steps": 2, "learning-rate": 0.001, "strength": 0.5, "language": "en", "threads": 1}
    report = json.loads(run_with("adapt texts.jsonl --output mine", settings).stdout)
    assert report.items() >= {"output": "mine", "clips": 9, "set_aside": 1, "skipped": 0, "steps": 2}.items()
    assert report["wer_before"] >= 0 and report["wer_after"] >= 0
    run("transcribe recordings/1.flac --model mine")


def test_build_takes_every_setting_and_then_asks_for_a_gpu(run_with):
    assert "GPU" in run_with("build --output again", {"max-streams": 2}, status=2).stderr


def test_the_config_for_ray_serve(monkeypatch):
    monkeypatch.delattr(pytest.importorskip("ray"), "init")  # Reading the config starts no cluster.
    from ray.serve import Application

    from tachy.cluster.serve import build

    args = {"model": "nvidia/parakeet-tdt-0.6b-v3", "device": "cuda", "max_streams": 256}
    args |= {"max_requests": 1024, "drain_seconds": 300}
    others = {"precision": "fp16", "max_clip_seconds": 40, "batch_seconds": 80, "memory_gb": 8, "threads": 1}
    others |= {"chunk_ms": 560, "api_key": "secret", "allow_origin": ["*"], "max_upload_mb": 10}
    others |= {"max_audio_seconds": 60, "max_queued_seconds": 600, "idle-seconds": 5}
    assert isinstance(build(args), Application) and isinstance(build(args | others), Application)
