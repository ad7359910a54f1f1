"""`tachy eval`, and the scoring behind it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from support.command_line import tachy
from support.tones import ToneBackend, tone_recognizer
from tachy.audio import read_audio, sample_clip_path
from tachy.text.wer import Errors, choose_normalizer, count_errors


def write_manifest(*entries):
    Path("clips/list.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return "clips/list.jsonl"


@pytest.mark.parametrize("mode", [[], ["--live"]])
def test_each_kind_of_error_is_counted(workspace, mode):
    one, two, three = (line.split() for line in tachy("transcribe", "clips", *mode).stdout.splitlines())
    references = [["wrong", *one[1:]], [*two, "and", "more"], three[3:]]
    manifest = write_manifest(
        *(
            {"audio_filepath": f"{number}.wav", "text": " ".join(words)}
            for number, words in enumerate(references, start=1)
        )
    )
    run = tachy("eval", manifest, "--normalizer", "none", *mode)
    report, words = json.loads(run.stdout), sum(map(len, references))
    assert run.exit_code == 0
    assert [report[name] for name in Errors._fields] == [1, 2, 3, words]
    assert report["wer"] == 6 / words
    assert (report["utterances"], report["audio_seconds"], report["device"]) == (3, 6, "cpu")
    assert report["rtfx"] == pytest.approx(6 / report["wall_seconds"], rel=0.02)


def test_failed_lines_are_named_and_left_out_of_the_score(workspace):
    text = tachy("transcribe", "clips/1.wav").stdout.upper() + "!"
    run = tachy(
        "eval",
        write_manifest(
            {"audio_filepath": "1.wav", "text": text},
            {"audio_filepath": "gone.wav", "text": "some words"},
            {"audio_filepath": "2.wav"},
        ),
    )
    report = json.loads(run.stdout)
    assert (run.exit_code, report["wer"], report["utterances"], report["failed"]) == (1, 0, 1, 2)
    assert "line 2 (clips/gone.wav)" in run.stderr and 'line 3 (clips/2.wav): "text"' in run.stderr


def test_no_score_is_not_a_perfect_score(workspace):
    run = tachy("eval", write_manifest({"audio_filepath": "gone.wav", "text": "some words"}))
    assert (run.exit_code, json.loads(run.stdout)["wer"]) == (1, None)


def test_a_manifest_that_cannot_be_scored_is_status_2(workspace):
    for path in (write_manifest({"audio_filepath": "1.wav"}), "gone.jsonl", "clips/1.wav", "clips"):
        run = tachy("eval", path)
        assert (run.exit_code, run.stdout) == (2, "")
        assert path in run.stderr


@pytest.mark.parametrize(
    ("reference", "hypothesis", "normalizer", "expected"),
    [
        (
            "Mr. Smith didn\u2019t pay $20.",
            "mister smith did not pay twenty dollars",
            "english",
            (0, 0, 0, 6),
        ),
        ("Um acht Uhr, sch\u00f6n!", "acht uhr schon", "basic", (1, 1, 0, 4)),
        ("caf\u00e9", "cafe\u0301", "basic", (0, 0, 0, 1)),
        (
            "\u0928\u092e\u0938\u094d\u0924\u0947",
            "\u0928\u092e\u0938\u094d\u0924\u093e",
            "basic",
            (1, 0, 0, 1),
        ),
        ("\u4eca\u5929\u5f88\u597d\u3002", "\u4eca\u5929\u597d", "basic", (0, 1, 0, 4)),
        ("Hello.", "hello", "none", (1, 0, 0, 1)),
        ("", "a word", "english", (0, 0, 2, 0)),
        ("", "", "english", (0, 0, 0, 0)),
    ],
)
def test_scoring(reference, hypothesis, normalizer, expected):
    assert count_errors([(reference, hypothesis)], normalizer) == expected


def test_the_english_normaliser_is_kept_from_other_languages():
    assert choose_normalizer(["And that's another thing."]) == "english"
    assert choose_normalizer(["Was machst du um acht Uhr in der Stadt"]) == "basic"
    assert choose_normalizer(["the end"], "de-DE") == "basic"
    assert choose_normalizer(["yes"], "en-GB") == "english"


def test_compiling_the_normalizers_shows_no_warning(tmp_path):
    script = (
        "import sys, warnings; from tachy.text.wer import normalized_words; warnings.simplefilter('always');"
        "sys.pycache_prefix = sys.argv[1]; print(*normalized_words('Hi, there!'))"
    )
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert run.stdout == "hi there\n"
    assert "invalid escape" not in run.stderr


def test_second_hearings_can_be_turned_off(workspace, monkeypatch):
    backend = ToneBackend()
    monkeypatch.setattr("tachy.cli.recognition.open_recognizer", lambda *_: tone_recognizer(backend))
    soundfile.write("clips/faint.wav", read_audio(sample_clip_path()) / 20, 16_000)  # Too faint for it.
    manifest = write_manifest({"audio_filepath": "faint.wav", "text": "some words"})
    one_pass = tachy("eval", manifest, "--one-pass")
    assert (one_pass.exit_code, len(backend.clips)) == (0, 1) and "missing" not in one_pass.stderr
    again = tachy("eval", manifest)
    assert again.exit_code == 0 and len(backend.clips) > 2 and "Words may be missing" in again.stderr
    assert tachy("eval", manifest, "--one-pass", "--live").exit_code == 2
