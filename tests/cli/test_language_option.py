"""`--language`, and the language in `jsonl`, for a model whose languages are known."""

import pytest

from support.command_line import records, tachy
from tachy.text import languages, transcript


@pytest.fixture(autouse=True)
def known_languages(workspace, monkeypatch):
    monkeypatch.setattr(languages, "_codes_of", lambda checkpoint: ("de", "en"))


@pytest.mark.parametrize("live", [(), ("--live", "clips/2.wav")])
@pytest.mark.parametrize("detected", ["de", None])
def test_jsonl_has_the_given_language_or_else_the_detected_one(live, detected, monkeypatch):
    monkeypatch.setattr(transcript, "detect_language", lambda text, candidates: detected)
    for asked, reported in (("auto", detected), ("en-US", "en"), ("ja", detected)):
        result = tachy("transcribe", "clips/1.wav", *live, "--format", "jsonl", "--language", asked)
        assert records(result.stdout)[0]["language"] == reported


@pytest.mark.parametrize(
    "command",
    [
        ("transcribe", "clips"),
        ("transcribe", "clips/1.wav", "--live"),
        ("eval", "manifest.jsonl"),
        ("align", "clips/1.wav", "text.txt"),
    ],
)
def test_a_language_that_the_model_lacks_is_warned_once_and_text_needs_no_detection(
    command, workspace, monkeypatch
):
    monkeypatch.delattr(transcript, "detect_language")
    (workspace / "text.txt").write_text("a late train")
    (workspace / "manifest.jsonl").write_text('{"audio_filepath": "clips/1.wav", "text": "a late train"}')
    result = tachy(*command, "--language", "ja")
    assert result.exit_code == 0
    assert result.stderr.count("does not know the language 'ja'. It has de, en.") == 1
