"""`tachy transcribe`, as a user runs it."""

import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import tachy as library
from support.command_line import TACHY, babble, records, save_clip, tachy
from support.recordings import compressed, plain

pytestmark = pytest.mark.usefixtures("workspace")


def interruptible(command, **options):
    """A child of a background job would otherwise inherit its deafness to Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, **options)
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def texts(command_line_model):
    """What the library hears in the three clips."""
    with library.load(command_line_model, "cpu", threads=1) as recognizer:
        texts = [recognizer.transcribe(plain(babble(seed))).text for seed in (1, 2, 3)]
    assert all(texts) and len(set(texts)) == 3
    return texts


def test_results_come_in_input_order_and_the_device_is_named(texts):
    run = tachy("transcribe", "clips/3.wav", "clips", "-", stdin=plain(babble(2)))
    assert run.exit_code == 0
    assert run.stdout.splitlines() == [texts[2], *texts, texts[1]]
    assert "tiny on cpu." in run.stderr and "real time" in run.stderr


def test_a_bad_input_is_one_error_line_and_the_rest_go_on(texts):
    Path("notes.mp3").write_text("not sound " * 50)
    Path("list.jsonl").write_text('{"audio_filepath": "clips/2.wav"}\n{"audio_filepath": oops}\n')
    inputs = ["clips/1.wav", "notes.mp3", "gone.wav", "list.jsonl"]
    run = tachy("transcribe", *inputs, "--format", "jsonl")
    lines = records(run.stdout)
    assert run.exit_code == 1
    assert [line.get("text") for line in lines] == [texts[0], None, None, texts[1], None]
    assert list(lines[0]) == ["audio_filepath", "duration", "text", "words"]
    assert list(lines[0]["words"][0]) == ["word", "start", "end", "confidence"]
    assert lines[1].keys() == {"audio_filepath", "error"} and "not audio" in lines[1]["error"]
    assert "list.jsonl, line 2" in lines[4]["error"]
    assert run.stderr.count("error: ") == 3
    assert tachy("transcribe", *inputs).stdout.splitlines() == [texts[0], "", "", texts[1], ""]


def test_a_manifest_cuts_excerpts_and_may_be_piped(texts):
    Path("all.wav").write_bytes(plain(np.concatenate([babble(seed) for seed in (1, 2, 3)])))
    entries = [{"offset": 4, "duration": 2}, {"duration": 2}, {"offset": 2, "duration": 2}]
    manifest = "".join(json.dumps({"audio_filepath": "all.wav", **entry}) + "\n" for entry in entries)
    run = subprocess.run(
        [*TACHY, "transcribe", "-", "--format", "jsonl"], input=manifest.encode(), capture_output=True
    )
    heard = [(line.get("offset"), line["duration"], line["text"]) for line in records(run.stdout)]
    assert heard == [(4, 2, texts[2]), (None, 2, texts[0]), (2, 2, texts[1])]


def test_channels_are_labelled(texts):
    Path("call.wav").write_bytes(plain(np.stack([babble(1), babble(2)], 1)))
    (line,) = records(tachy("transcribe", "call.wav", "--channels", "separate", "--format", "jsonl").stdout)
    assert line["channels"] == [{"channel": 0, "text": texts[0]}, {"channel": 1, "text": texts[1]}]
    assert {word["channel"] for word in line["words"]} == {0, 1}
    turns = tachy("transcribe", "call.wav", "--channels", "separate").stdout.splitlines()
    assert {turn[:11] for turn in turns} == {"[Channel 0]", "[Channel 1]"}


def test_subtitles():
    assert tachy("transcribe", "clips/1.wav", "--format", "srt").stdout.startswith("1\n00:00:0")
    assert tachy("transcribe", "clips/1.wav", "-o", "one.vtt").exit_code == 0
    assert Path("one.vtt").read_text().startswith("WEBVTT")
    assert tachy("transcribe", "clips", "--format", "srt", "-o", "subs").exit_code == 0
    assert sorted(path.name for path in Path("subs").glob("[!.]*")) == ["1.srt", "2.srt", "3.srt"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "OUT.NDJSON"])
def test_an_output_named_as_json_holds_json(texts, name):
    assert tachy("transcribe", "clips/1.wav", "-o", name).exit_code == 0
    assert json.loads(Path(name).read_text())["text"] == texts[0]


def test_phrases_reach_the_model_and_a_warning_about_them_comes_once(texts):
    phrases = [first + second + third for first in "abcdefgh" for second in "aeio" for third in ("xa", "ni")]
    Path("names.txt").write_text("\r\n".join([*phrases, "\u6771\u4eac"]), encoding="utf-16")
    from_file = tachy("transcribe", "clips", "--boost-file", "names.txt")
    from_flags = tachy("transcribe", "clips", *(f"--boost={phrase}" for phrase in phrases))
    assert from_file.stdout == from_flags.stdout
    assert from_file.stdout.splitlines() != texts
    assert from_file.stderr.count("warning: ") == 1


def test_limits_are_settings_and_damage_is_a_warning(monkeypatch):
    save_clip(Path("long.wav"), 4, seconds=5)
    Path("cut.wav").write_bytes(Path("long.wav").read_bytes()[:60_000])
    monkeypatch.setenv("TACHY_MAX_AUDIO_SECONDS", "4")
    run = tachy("transcribe", "long.wav", "cut.wav", "--format", "jsonl")
    assert run.exit_code == 1
    assert "error: long.wav: The audio is longer than the limit of 4 s" in run.stderr
    assert "warning: cut.wav: The file is cut off" in run.stderr
    assert records(run.stdout)[1]["warnings"]
    assert "10,000 bytes" in tachy("transcribe", "cut.wav", "--max-file-mb", "0.01").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--device", "tpu"], "Unknown device"),
        (["--model", "./no-such-model"], "no-such-model"),
        (["--format", "doc"], "--format"),
        (["--format", "srt"], "Give a folder"),
        (["--boost-file", "gone.txt"], "gone.txt"),
        (["--max-audio-seconds", "nan"], "positive"),
        (["--live", "--channels", "separate"], "one channel"),
        (["--encoding", "s16"], "--live -"),
        (["--overwrite"], "--output"),
        (["-", "-"], "only once"),
        (["--output", "clips/1.wav/results.txt"], "a file where a folder must be"),
        (["--output", "clips/1.wav", "--overwrite"], "is an input"),
    ],
)
def test_wrong_usage_is_status_2_and_says_why(arguments, cause):
    run = tachy("transcribe", "clips", *arguments)
    assert (run.exit_code, run.stdout) == (2, "")
    assert cause in run.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["list.jsonl", "--output=~/list.jsonl"],
        ["list.jsonl", "--output", ".", "--format", "jsonl"],
        ["clips", "--boost-file", "list.txt", "--output", "list.txt"],
        ["links", "--output", "list.wav"],
    ],
    ids=["home", "folder", "phrases", "link"],
)
def test_no_input_is_overwritten(arguments, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    save_clip(Path("list.wav"), 1)
    Path("list.jsonl").write_text('{"audio_filepath": "list.wav"}\n')
    Path("list.txt").write_text("a name\n")
    Path("links").mkdir()
    Path("links/1.wav").symlink_to("../list.wav")
    before = {path: path.read_bytes() for path in Path().glob("list.*")}
    run = tachy("transcribe", *arguments, "--overwrite")
    assert run.exit_code == 2 and "is an input" in run.stderr
    assert {path: path.read_bytes() for path in before} == before


def test_an_output_may_start_with_a_tilde(texts):
    assert tachy("transcribe", "clips/1.wav", "-o", "~draft.txt").exit_code == 0
    assert Path("~draft.txt").read_text() == texts[0] + "\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="No device stands for a full disk.")
@pytest.mark.parametrize(
    ("line", "status", "error"),
    [
        ("transcribe clips >/dev/full", 2, "Standard output cannot be written: No space left on device."),
        ("transcribe --live clips/1.wav >/dev/full", 2, "Standard output cannot be written: No space"),
        ("eval list.jsonl >/dev/full", 2, "Standard output cannot be written: No space"),
        ("transcribe clips -o /dev/full", 2, "/dev/full cannot be written: No space"),
        ("align clips/1.wav words.txt >/dev/full", 2, "Standard output cannot be written: No space"),
        ("align clips/1.wav words.txt -o /dev/full", 2, "/dev/full cannot be written: No space"),
        ("align clips/1.wav words.txt >&-", 2, "Standard output is closed."),
        ("transcribe clips >&-", 2, "Standard output is closed."),
        ("transcribe --live - <&-", 1, "-: Nothing is piped"),
        ("eval - <&-", 2, "Nothing is piped"),
    ],
)
def test_a_stream_that_is_full_or_closed_is_one_error_line(line, status, error, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    Path("list.jsonl").write_text('{"audio_filepath": "clips/1.wav", "text": "a"}\n')
    Path("words.txt").write_text("a\n")
    run = subprocess.run(["sh", "-c", f'"$@" {line}', "sh", *TACHY], capture_output=True, text=True)
    assert run.returncode == status
    assert run.stderr.splitlines()[-1].startswith(f"error: {error}")


def test_with_standard_error_closed_only_results_are_printed(texts):
    command = ["sh", "-c", '"$@" transcribe clips/1.wav 2>&-', "sh", *TACHY]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, texts[0] + "\n")


def test_odd_file_names_stay_text():
    names = ["caf\u00e9 [red].wav", "\x1b[2Jtwo\nlines.wav", os.fsdecode(b"\xff.wav")]
    for name in names:
        Path(name).write_text("broken")
    run = tachy("transcribe", *names, "--format", "jsonl")
    assert [line["audio_filepath"] for line in records(run.stdout)] == names
    assert names[0] in run.stderr and "\x1b" not in run.stderr and "two\\nlines" in run.stderr


def test_a_killed_run_resumes_to_the_same_output():
    for seed in range(4, 100):
        save_clip(Path(f"clips/{seed}.wav"), seed, seconds=1)
    os.mkfifo("last.wav")  # Nothing writes to it, so the run cannot end before it is killed.
    output, arguments = Path("out.jsonl"), ["transcribe", "clips", "last.wav", "--output", "out.jsonl"]
    with subprocess.Popen([*TACHY, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (output.exists() and output.stat().st_size > 5000):
            time.sleep(0.005)
        process.kill()
    done = output.read_text().count("\n")
    assert done
    Path("last.wav").unlink()
    save_clip(Path("last.wav"), 0)
    assert f"Resuming: {done} of 100" in tachy(*arguments).stderr
    expected = records(tachy("transcribe", "clips", "last.wav", "--format", "jsonl").stdout)
    assert [(line["audio_filepath"], line["text"]) for line in records(output.read_text())] == [
        (line["audio_filepath"], line["text"]) for line in expected
    ]
    again = tachy(*arguments)
    assert again.exit_code == 0 and "Using" not in again.stderr


def test_a_terminal_gets_a_bar_with_speed_and_time_left():
    Path("many.jsonl").write_text('{"audio_filepath": "clips/1.wav"}\n' * 50_000)
    terminal, screen = pty.openpty()
    command, shown = [*TACHY, "transcribe", "many.jsonl"], b""
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with interruptible(command, stdout=subprocess.DEVNULL, stderr=screen, env=environment) as process:
        os.close(screen)
        while b" left" not in shown:
            shown += os.read(terminal, 4096)
        process.send_signal(signal.SIGINT)
    os.close(terminal)
    assert b"of 50,000 done" in shown and b"x real time" in shown
    assert process.returncode == 130


def test_live_gives_one_result_for_each_file():
    texts = [
        " ".join(tachy("transcribe", f"clips/{seed}.wav", "--live").stdout.split()) for seed in (1, 2, 3)
    ]
    assert len(set(texts)) == 3
    run = tachy("transcribe", "clips", "gone.wav", "--live", "--max-streams", "2", "--format", "jsonl")
    assert run.exit_code == 1
    assert [line.get("text") for line in records(run.stdout)] == [*texts, None]


def test_live_text_adds_up_to_the_final_results():
    data = compressed(babble(5, seconds=14), 16_000, "webm", "libopus", piped=True)
    finals = records(tachy("transcribe", "--live", "-", "--format", "jsonl", stdin=data).stdout)
    assert len(finals) > 1
    printed = tachy("transcribe", "--live", "-", stdin=data).stdout
    assert printed.endswith("\n")
    assert "".join(printed.split()) == "".join("".join(line["text"] for line in finals).split())


def test_live_prints_words_before_the_pipe_closes():
    command = [*TACHY, "transcribe", "--live", "-", "--encoding", "mulaw", "--sample-rate", "8000"]
    with interruptible(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(plain(babble(1, seconds=4), 8_000, "RAW", "ULAW"))
        process.stdin.flush()
        assert process.stdout.read(1).isalpha()
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith(b"\n")
        assert process.wait() == 130


@pytest.mark.parametrize("raw", [[], ["--encoding", "s16"]], ids=["wav", "raw"])
def test_ctrl_c_keeps_the_stream_under_way_in_its_output(raw):
    command = [*TACHY, "transcribe", "--live", "-", "--output", "notes.jsonl", *raw]
    with interruptible(command, stdin=subprocess.PIPE) as process:
        # The write returns only when all but a pipe's few seconds have been taken.
        # With this seed the model writes words near the end, wherever that falls.
        process.stdin.write(plain(babble(3, seconds=12), 16_000, "RAW" if raw else "WAV", "PCM_16"))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    (line,) = records(Path("notes.jsonl").read_text())
    assert line["duration"] > 8 and line["words"][-1]["end"] > line["duration"] - 2


@pytest.mark.parametrize("kind", ["WAV", "AIFF"])
def test_a_live_pipe_with_an_output_takes_what_cannot_be_streamed_too(kind):
    run = tachy(
        "transcribe", "--live", "-", "-o", "notes.txt", stdin=plain(babble(1), 16_000, kind, "PCM_16")
    )
    assert run.exit_code == 0
    assert (
        Path("notes.txt").read_text().split() == tachy("transcribe", "--live", "clips/1.wav").stdout.split()
    )
    failed = tachy("transcribe", "--live", "-", "-o", "other.txt", stdin=b"not sound " * 50)
    assert failed.exit_code == 1 and "not audio" in failed.stderr


@pytest.mark.parametrize(("data", "cause"), [(bytes(9999), "state their encoding"), (b"", "Nothing came")])
def test_live_refuses_a_pipe_that_it_cannot_read(data, cause):
    run = tachy("transcribe", "--live", "-", stdin=data)
    assert run.exit_code == 1 and cause in run.stderr
