"""The starter on the sample clip: the ways in which recordings and streams commonly lose words."""

import numpy as np
import pytest

import tachy
from tachy.audio import SAMPLE_CLIP_TEXT, SAMPLE_RATE, read_audio, sample_clip_path
from tachy.live.results import join_results
from tachy.text.wer import count_errors

SPEECH = read_audio(sample_clip_path())
SECONDS = len(SPEECH) / SAMPLE_RATE


@pytest.fixture(scope="module")
def starter():
    with tachy.load("starter", "cpu", max_clip_seconds=8) as recognizer:
        yield recognizer


@pytest.fixture(scope="module")
def clean(starter):
    return starter.transcribe(SPEECH)


def errors(transcript, times=1):
    return count_errors([(" ".join([SAMPLE_CLIP_TEXT] * times), transcript.text)])


def assert_each_word_once(transcript, times=1):
    """The starter may misspell one or two."""
    found = errors(transcript, times)
    assert found.deletions == found.insertions == 0 and found.substitutions <= 2 * times, transcript.text


def test_the_sample_clip_is_heard_word_for_word(clean):
    assert errors(clean).wer == 0, clean.text


def test_words_have_times_and_confidences(clean):
    assert_each_word_once(clean)
    times = [time for word in clean.words for time in (word.start, word.end)]
    assert times == sorted(times) and 0 <= times[0] < 0.6 and SECONDS - 1 < times[-1] <= SECONDS
    assert all(0 < word.confidence <= 1 for word in clean.words)


def test_very_quiet_speech_is_heard(starter):
    assert_each_word_once(starter.transcribe(SPEECH / SPEECH.std() / 1000))


def test_zeros_around_speech_only_shift_its_times(starter, clean):
    padded = starter.transcribe(np.pad(SPEECH, 2 * SAMPLE_RATE))
    assert_each_word_once(padded)
    assert padded.words[3].start == pytest.approx(clean.words[3].start + 2, abs=0.1)


def test_joins_inside_words_lose_and_double_nothing(starter, monkeypatch):
    monkeypatch.setattr("tachy.audio.cutting.PAUSE_POWER_RATIO", -1)
    assert_each_word_once(starter.transcribe(np.tile(SPEECH, 2)), times=2)


def test_a_stream_that_ends_on_its_last_word_keeps_it(starter, clean):
    with starter.stream() as stream:
        stream.feed(SPEECH[: round((clean.words[-1].end + 0.08) * SAMPLE_RATE)])
        stream.finish()
        live = join_results(stream)
    assert_each_word_once(live)
    assert live.words[-1].word == "weather"


def test_boosting_does_not_invent_what_was_not_said(starter, clean):
    near_misses = ["Kubernetes", "Theodore", "Riverside", "walkers", "mornington"]
    assert starter.transcribe(SPEECH, boost=near_misses).text == clean.text
