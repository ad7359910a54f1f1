"""What a given language and a list of phrases do to the default model's words."""

import pytest

from tachy.audio import read_audio, sample_clip_path
from tachy.live.results import join_results

SIX = "шесть"


@pytest.fixture
def six(shared):
    """Left to itself, the model writes this Russian word in Latin letters."""
    return read_audio(shared / "cases/word_ru_22204432.flac")


@pytest.mark.parametrize("boost", [[], ["Sheffield", "Stuttgart"]])
def test_a_given_language_keeps_a_file_to_its_script(recognizer, six, boost):
    assert recognizer.transcribe(six, boost=boost).text != SIX
    assert recognizer.transcribe(six, boost=boost, language="ru-RU").text == SIX


def test_a_given_language_keeps_a_stream_to_its_script(recognizer, six):
    with recognizer.stream(language="ru") as stream:
        stream.feed(six)
        stream.finish()
        assert join_results(stream).text.lower().strip(".") == SIX


def test_english_changes_no_english_word_time_or_confidence(recognizer):
    path = sample_clip_path()
    assert recognizer.transcribe(path, language="en").words == recognizer.transcribe(path).words


def test_a_listed_name_is_written_and_the_other_words_stay(recognizer, shared):
    path = shared / "speech/sample/6319-57405-0010.flac"
    assert "Pyrrha" not in recognizer.transcribe(path).text
    boosted = recognizer.transcribe(path, boost=["Pyrrha", "Meehan", "Askew"])
    assert boosted.text == "What did he mean? asked Pyrrha."
