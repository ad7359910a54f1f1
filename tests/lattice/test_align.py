"""`tachy align`, on a toy language whose true times are known, and with the starter on real speech."""

import json
import tracemalloc
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from support.command_line import tachy
from support.full_disk import files_of_at_most
from support.tone_speech import utterance
from tachy.alignment.aligner import LOW_CONFIDENCE, Alignment
from tachy.audio import SAMPLE_CLIP_TEXT, read_audio, sample_clip_path
from tachy.cli.align import _align
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.encoder import open_encoder
from tachy_engines.lattice.head import Head
from tachy_engines.options import EngineOptions

OPTIONS = EngineOptions(max_clip_seconds=7, threads=1)


@pytest.fixture
def align(taught):
    checkpoint = load_checkpoint(taught.after)
    with open_encoder(checkpoint, "cpu", OPTIONS) as encoder:

        def align(audio, words):
            transcript = Alignment(checkpoint, " ".join(words)).run(audio, encoder, Head(checkpoint, OPTIONS))
            times = [time for word in transcript.words for time in (word.start, word.end)]
            assert [word.word for word in transcript.words] == list(words)
            assert all(a <= b for a, b in pairwise([0, *times, transcript.duration]))
            return transcript

        yield align


def share_on_time(words, truth):
    """The toy model mishears a few words, and a TDT's last token may last into the pause after it."""
    return np.mean(
        [
            abs(w.start - start) < 0.25 and -0.25 < w.end - end < 0.45
            for w, (_, start, end) in zip(words, truth, strict=True)
        ]
    )


def test_words_are_timed_across_many_cuts(align):
    samples, truth = utterance(500, 120)
    transcript = align(samples, [word for word, _, _ in truth])
    assert share_on_time(transcript.words, truth) > 0.9
    assert np.mean([word.confidence > LOW_CONFIDENCE for word in transcript.words]) > 0.9
    assert not transcript.warnings


def test_text_that_is_not_spoken_has_low_confidence_and_moves_nothing(align):
    samples, truth = utterance(501, 60)
    spoken, absent = [word for word, _, _ in truth], ["kaeo"] * 300
    transcript = align(samples, spoken[:30] + absent + spoken[30:])
    assert share_on_time(transcript.words[:30] + transcript.words[330:], truth) > 0.9
    assert max(word.confidence for word in transcript.words[30:330]) < LOW_CONFIDENCE
    assert "Is this the right text?" in transcript.warnings[0]


def test_speech_that_the_text_leaves_out_is_passed_over(align):
    samples, truth = utterance(502, 150)
    kept = truth[10:70] + truth[90:140]
    assert share_on_time(align(samples, [word for word, _, _ in kept]).words, kept) > 0.9


def test_words_that_cannot_be_spelt_take_the_gap_they_stand_in(align):
    samples, truth = utterance(504, 9)
    words = [word for word, _, _ in truth]
    assert words[4] not in (words[3], words[5])
    transcript = align(samples, ["\u2014", *words[:4], "42", *words[5:], "7", "..."])
    number = transcript.words[5]
    assert number.confidence == 0 and number.start < truth[4][1] + 0.2 and number.end > truth[4][2] - 0.1
    assert "cannot spell 2 word(s), such as '42'" in transcript.warnings[0]


@pytest.mark.parametrize(
    ("between", "closing"),
    [
        ("\n- ", 0),
        (" ! - ", 1),
        (" \u266a\n\u266a ", 1),
        (" \u00bb \u00ab ", 1),
        (" ( - ", 0),
        (" \u2014 ", 1),
        (" !\n", 1),
    ],
)
def test_a_mark_on_its_own_stays_with_the_words_that_it_opens_or_closes(teach, between, closing):
    (first, said), (second, answered) = utterance(505, 4), utterance(506, 4)
    text = between.join(" ".join(word for word, _, _ in part) for part in (said, answered))
    checkpoint = load_checkpoint(teach(()).after)
    with open_encoder(checkpoint, "cpu", OPTIONS) as encoder:
        audio = np.concatenate([first, np.tile(first[:3000], 10), second])
        words = Alignment(checkpoint, text).run(audio, encoder, Head(checkpoint, OPTIONS)).words
    before, *marks, after = words[3:-3]
    assert after.start - before.end > 1
    times = [before.end] * closing + [after.start] * (len(marks) - closing)
    assert [mark[:4] for mark in marks] == [
        (mark, time, time, 1) for mark, time in zip(between.split(), times, strict=True)
    ]


def test_silence_holds_no_word(align):
    assert (
        max(word.confidence for word in align(np.zeros(48_000, np.float32), ["ba", "do"]).words)
        < LOW_CONFIDENCE
    )


@pytest.mark.parametrize("taught", [(0, 1, 2, 3, 4)], indirect=True)
def test_memory_does_not_grow_with_the_audio(align, tmp_path, monkeypatch):
    monkeypatch.setattr("tachy.alignment.hearing._SAMPLES_AT_ONCE", 16_000 * 10)
    samples, truth = utterance(504, 40)
    peaks = []
    for repeats in (8, 16):
        soundfile.write(tmp_path / "long.wav", np.tile(samples, repeats), 16_000)
        tracemalloc.start()
        words = align(tmp_path / "long.wav", [word for word, _, _ in truth] * repeats).words
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        seconds = len(samples) / 16_000
        everything = [(w, a + n * seconds, b + n * seconds) for n in range(repeats) for w, a, b in truth]
        assert share_on_time(words, everything) > 0.9
    assert peaks[1] - peaks[0] < 8 * samples.nbytes / 10


@pytest.fixture
def command(teach, tmp_path):
    samples, truth = utterance(505, 4)
    soundfile.write(tmp_path / "a.wav", samples, 16_000)
    words = '"{}, {}! <{}> {}.'.format(*(word.title() for word, _, _ in truth)).split()
    (tmp_path / "a.txt").write_text("\r\n".join(words), encoding="utf-16")

    def command(*arguments, audio="a.wav", text="a.txt"):
        return tachy(
            "align",
            tmp_path / audio,
            tmp_path / text,
            "--model",
            teach(()).after,
            "--device",
            "cpu",
            *arguments,
        )

    command.words = words
    return command


def test_every_format_keeps_case_and_punctuation(command, tmp_path):
    record = json.loads(command("--format", "jsonl").stdout)
    assert record["text"] == " ".join(command.words) and [w["word"] for w in record["words"]] == command.words
    rows = [line.split("\t") for line in command().stdout.splitlines()]
    assert [(float(a), float(b), word) for a, b, _, word in rows] == [
        (word["start"], word["end"], word["word"]) for word in record["words"]
    ]
    assert command("--format", "srt").stdout.startswith("1\n00:00:00,")
    assert command("--output", tmp_path / "a.vtt").stdout == ""
    subtitles = (tmp_path / "a.vtt").read_text()
    assert subtitles.startswith("WEBVTT") and command.words[0] in subtitles and "&lt;" in subtitles


def test_bad_inputs(command, tmp_path):
    (tmp_path / "empty.txt").write_text(" ...\n")
    (tmp_path / "digits.txt").write_text("12 34")
    (tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nba do\n")
    (tmp_path / "a.vtt").write_text("WEBVTT\n\n00:00.000 --> 00:02.000 align:start\nba do\n")
    (tmp_path / "a.rtf").write_text(r"{\rtf1\ansi \f0\fs24 ba do}")
    soundfile.write(tmp_path / "blip.wav", np.zeros(10), 16_000)
    for result, status, message in [
        (command(text="empty.txt"), 2, "has no words"),
        (command(text="digits.txt"), 2, "cannot spell any word"),
        (command(text="gone.txt"), 2, "cannot be read"),
        (command(text="a.wav"), 2, "not a text file"),
        (command(text="a.srt"), 2, "is subtitles"),
        (command(text="a.vtt"), 2, "is subtitles"),
        (command(text="a.rtf"), 2, "is rich text"),
        (command("--output", tmp_path / "a.txt"), 2, "one of the inputs"),
        (command("--output", tmp_path / "no" / "a.srt"), 2, "Cannot write"),
        (command(audio="gone.wav"), 1, "gone.wav"),
        (command(audio="blip.wav"), 1, "too short"),
    ]:
        assert (result.exit_code, result.stdout) == (status, "") and message in result.stderr
    assert "error" in json.loads(command("--format", "jsonl", audio="empty.txt").stdout)


def test_an_output_that_cannot_be_written_is_refused_before_the_work(command, tmp_path):
    (tmp_path / "link.srt").symlink_to(tmp_path / "unmounted" / "a.srt")
    for output in (tmp_path / "link.srt", f"{tmp_path}/folder/", "/proc/a.srt"):
        result = command("--output", output)
        assert result.exit_code == 2 and result.stderr.startswith("error: Cannot write")


def test_a_full_temporary_folder_is_named(command, tmp_path, monkeypatch):
    full = SimpleNamespace(TemporaryFile=partial(Path("/dev/full").open, "r+b"))
    monkeypatch.setattr("tachy.alignment.hearing.tempfile", full)
    result = command()
    assert result.exit_code == 2 and "No space left on device" in result.stderr and "TMPDIR" in result.stderr


def test_a_full_disk_keeps_the_old_output(command, tmp_path, monkeypatch):
    def align_then_fill_the_disk(*arguments):
        transcript = _align(*arguments)
        stack.enter_context(files_of_at_most(20))
        return transcript

    output = tmp_path / "out" / "a.srt"
    output.parent.mkdir()
    output.write_text("old")
    monkeypatch.setattr("tachy.cli.align._align", align_then_fill_the_disk)
    with ExitStack() as stack:
        result = command("--output", output)
    assert result.exit_code == 2 and "a.srt cannot be written" in result.stderr
    assert [file.read_text() for file in output.parent.iterdir()] == ["old"]


def test_a_replaced_output_keeps_its_link_and_its_permissions(command, tmp_path):
    file, link = tmp_path / "private.srt", tmp_path / "link.srt"
    file.touch(0o600)
    link.symlink_to(file)
    assert command("--output", link).exit_code == 0
    assert link.is_symlink() and "-->" in file.read_text() and file.stat().st_mode & 0o777 == 0o600


def test_a_name_cannot_add_a_line_to_the_log(command):
    for result in (command(audio="a\nb\x1b.wav"), command(text="a\nb\x1b.txt")):
        (line,) = result.stderr.splitlines()
        assert r"a\nb\x1b." in line


def test_control_characters_in_the_text_are_dropped(command, tmp_path):
    (tmp_path / "escapes.txt").write_text("\x1b".join(" ".join(command.words)) + "\x07\x9b")
    for format in ("text", "srt"):
        assert command("--format", format, text="escapes.txt").stdout == command("--format", format).stdout


def test_a_tilde_in_the_output_means_home_only_before_a_slash(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for given, name in [("~/a.srt", "a.srt"), ("~draft.srt", "~draft.srt")]:
        assert command(f"--output={given}").exit_code == 0
        assert (tmp_path / name).read_text() == command("--format", "srt").stdout


def test_the_starter_times_real_speech(tmp_path):
    soundfile.write(
        tmp_path / "a.wav", np.concatenate([np.zeros(24_000), read_audio(sample_clip_path())]), 16_000
    )
    spoken = SAMPLE_CLIP_TEXT.split()
    (tmp_path / "a.txt").write_text(" ".join([*spoken[:4], "Purple-Zebra!", *spoken[4:]]))
    result = tachy(
        *("align", tmp_path / "a.wav", tmp_path / "a.txt", "--format", "jsonl"),
        *("--model", "starter", "--device", "cpu"),
    )
    record = json.loads(result.stdout)
    words = record["words"]
    assert words.pop(4)["confidence"] < LOW_CONFIDENCE < np.median([word["confidence"] for word in words])
    assert 1.5 < words[0]["start"] < 2.5 and words[-1]["end"] > record["duration"] - 1
    assert all(0 < word["end"] - word["start"] < 1.5 for word in words)
