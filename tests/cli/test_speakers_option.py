"""`--speakers`: through a real back end with a seeded head, and in each format with voices that are known."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from support.command_line import records, tachy
from support.recordings import plain
from support.speaker_heads import with_head
from support.tones import SENTENCE, BeepBackend, beeps, said_by
from tachy import recognizer
from tachy_engines.checkpoints import load_checkpoint

pytestmark = pytest.mark.usefixtures("workspace")

TURN = " ".join([SENTENCE] * 3)
PARAGRAPHS = [f"[Speaker {speaker}] {TURN}" for speaker in (0, 1, 0)]


@pytest.fixture
def call(workspace, monkeypatch):
    monkeypatch.setattr(recognizer, "load", lambda *_, **__: BeepBackend(voiced=True).recognizer())
    Path("call.wav").write_bytes(plain(np.concatenate([said_by(n, beeps(TURN, 0.96)) for n in (1, 0, 1)])))
    return "call.wav"


def test_a_model_with_a_head_labels_the_same_words_and_one_without_says_so(command_line_model):
    with_head(load_checkpoint(command_line_model), Path("voiced"), layers=(0,))
    for live in ([], ["--live"]):
        command = ["transcribe", "clips", "--format", "jsonl", *live]
        labelled = records(tachy(*command, "--model", "voiced", "--speakers", "1").stdout)
        assert {word.pop("speaker") for line in labelled for word in line["words"]} == {0}
        assert [line["text"] for line in labelled] == [
            line["text"] for line in records(tachy(*command).stdout)
        ]
        refused = tachy(*command, "--speakers", "auto")
        assert refused.exit_code == 2 and "no speaker head" in refused.stderr


def test_text_has_a_paragraph_for_each_turn(call):
    for way in ([call], [call, "--live"], ["-", "--live"]):
        printed = tachy("transcribe", *way, "--speakers", "auto", stdin=Path(call).read_bytes()).stdout
        assert printed == "\n\n".join(PARAGRAPHS) + "\n"
    assert (
        tachy("transcribe", call, call, "--speakers", "2").stdout.splitlines() == [" ".join(PARAGRAPHS)] * 2
    )


def test_json_and_subtitles_have_the_speakers(call):
    (line,) = records(tachy("transcribe", call, "--speakers", "2", "--format", "jsonl").stdout)
    assert [word["speaker"] for word in line["words"]] == [0] * 12 + [1] * 12 + [0] * 12
    assert list(line["words"][0]) == ["word", "start", "end", "confidence", "speaker"]
    cues = tachy("transcribe", call, "--speakers", "2", "--format", "srt").stdout
    assert "".join(re.findall(r"\[Speaker (\d)\]", cues)) == "000111000"


@pytest.mark.parametrize("output", ["out.txt", "out.jsonl", "out/"])
def test_a_run_resumes_only_with_the_same_speakers(call, output):
    command = ["transcribe", call, "--output", output]
    assert tachy(*command, "--speakers", "2").exit_code == 0
    assert "1 of 1 are done" in tachy(*command, "--speakers", "2").stderr
    for other in ([], ["--speakers", "auto"]):
        assert tachy(*command, *other).exit_code == 2
    assert tachy(*command, "--overwrite").exit_code == 0
    assert "1 of 1 are done" in tachy(*command).stderr
    assert tachy(*command, "--speakers", "2").exit_code == 2


def test_eval_scores_the_words_alone(call):
    Path("list.jsonl").write_text(json.dumps({"audio_filepath": call, "text": " ".join([TURN] * 3)}))
    report = json.loads(tachy("eval", "list.jsonl", "--speakers", "auto", "--normalizer", "none").stdout)
    assert (report["wer"], report["speakers"]) == (0, "auto")


def test_a_wrong_count_is_refused():
    run = tachy("transcribe", "clips", "--speakers", "many")
    assert run.exit_code == 2 and "Use auto, or a number" in run.stderr and "Using" not in run.stderr
