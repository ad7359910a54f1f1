"""Where utterances end, and what a stream does when its model misses speech."""

import numpy as np
import pytest

import tachy
from support.tones import RATE, WORDS, BeepBackend, ToneBackend, beeps, hush, speak, tone, tone_recognizer
from tachy.live.results import join_results
from tachy.live.stream import StreamOptions
from tachy.pipeline.request import RequestOptions
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.errors import ModelError

EITHER_MODEL = pytest.mark.parametrize("cached", [False, True], ids=["windowed", "cached"])


def wordless(seconds):
    """Loud and unsteady, like music or speech that the model misses. No word has this pitch."""
    swell = 0.6 + 0.4 * np.sin(np.arange(round(seconds * RATE)) * 2 * np.pi * 4 / RATE)
    return (tone(len(WORDS) + 3, seconds) * swell).astype(np.float32)


def finals(recognizer, *parts, **options):
    with recognizer.stream(**options) as stream:
        stream.feed(np.concatenate(parts))
        stream.finish()
        return [result for result in stream if result.is_final]


def utterances(results):
    text = "".join(result.text + ("|" if result.ends_utterance else " ") for result in results)
    return [part.strip() for part in text.split("|") if part.strip()]


@EITHER_MODEL
def test_sound_that_gets_no_words_ends_no_utterance(cached):
    with BeepBackend(cached).recognizer() as recognizer:
        results = finals(recognizer, beeps(0.48, "Alpha golf"), wordless(3.2), beeps("Echo", 1.6, "golf"))
    assert utterances(results) == ["Alpha golf Echo", "golf"]


@EITHER_MODEL
def test_a_pause_with_no_margin_for_a_words_faint_end_ends_no_utterance(cached):
    with BeepBackend(cached).recognizer() as recognizer:
        results = finals(recognizer, beeps(0.48, "Alpha", 0.64, "golf Echo golf", 1.28, "Echo"))
    assert utterances(results) == ["Alpha golf Echo golf", "Echo"]


@EITHER_MODEL
def test_music_or_noise_does_not_hold_an_utterance_open(cached):
    noise = np.random.default_rng(0).normal(0, 0.05, 20 * RATE).astype(np.float32)
    for sound in (wordless(20), noise):
        with BeepBackend(cached).recognizer() as recognizer:
            first, *_ = finals(recognizer, beeps(0.48, "Alpha golf"), sound)
        assert (first.text, first.ends_utterance, first.flushed) == ("Alpha golf", True, False)


@pytest.mark.parametrize("endpointing", [0.3, 0.6, 1.5])
@pytest.mark.parametrize("lead", [0.2, 0.5, 0.9])
def test_the_final_needs_no_more_audio_than_the_pause_however_long_the_hop(backend, endpointing, lead):
    backend.hop_seconds, speech = 3.0, speak(2)
    with tone_recognizer(backend) as recognizer, recognizer.stream(endpointing=endpointing) as stream:
        stream.feed(np.concatenate([hush(lead), speech.samples, hush(endpointing + 0.16)]))
        final = next(result for result in stream if result.is_final)
    assert (final.text, final.ends_utterance) == (speech.text, True)


def test_a_soft_voice_after_a_loud_one_is_heard():
    backend, loud, soft = ToneBackend(), speak(3, seed=1), speak(4, seed=2)
    pitches = backend._pitches
    backend._pitches = lambda samples: np.maximum(pitches(samples), pitches(samples * 50))
    with tone_recognizer(backend) as recognizer:
        results = finals(recognizer, hush(0.4), loud.samples, soft.samples / 50, hush(3))
    assert utterances(results) == [f"{loud.text} {soft.text}"]


@pytest.mark.parametrize("silence", [np.zeros(120 * RATE, np.float32), hush(120) * 20], ids=["zeros", "room"])
def test_silence_costs_next_to_nothing(recognizer, backend, silence):
    speech = speak(1)
    results = finals(recognizer, speech.samples, silence, speech.samples)
    assert join_results(results).text == f"{speech.text} {speech.text}"
    assert sum(row.samples for row in backend.rows) < 12 * RATE


def test_speech_that_the_model_skips_after_a_pause_is_heard_again(recognizer, backend):
    def only_to_the_first_pause(samples):
        found = pitches(samples)
        ends = np.flatnonzero((found[:-1] >= 0) & (found[1:] < 0))
        found[ends[0] + 1 if len(ends) else len(found) :] = -1
        return found

    pitches, backend._pitches = backend._pitches, only_to_the_first_pause
    speech = speak(20, pause_every=5, pause=0.8)
    assert join_results(finals(recognizer, speech.samples)).text == speech.text


def test_one_window_that_overflows_loses_nothing_and_two_fail_the_stream(recognizer, backend):
    def step(clips):
        calls.append(None)
        return FinishedStep([ModelError("Use --precision fp32.")]) if bad(len(calls)) else sound(clips)

    speech, calls, sound, backend.step = speak(12), [], backend.step, step
    bad = {5}.__contains__
    assert join_results(finals(recognizer, speech.samples)).text == speech.text
    bad = bool
    with pytest.raises(tachy.ModelError, match="fp32"):
        finals(recognizer, speech.samples)


def test_the_hop_sets_how_often_a_window_is_sent(backend):
    backend.hop_seconds = 2.0
    with tone_recognizer(backend) as recognizer:
        finals(recognizer, hush(0.5), speak(8).samples[: 8 * RATE])
    assert [row.samples // RATE for row in backend.rows] == [2, 4, 6, 8, 8]


@EITHER_MODEL
def test_new_options_keep_the_streams_place_and_its_times(cached):
    backend = BeepBackend(cached)
    with backend.recognizer(max_streams=1) as recognizer, recognizer.stream() as stream:
        stream.feed(beeps("Alpha golf"))
        with pytest.raises(tachy.OptionError):
            stream.change(StreamOptions(RequestOptions(), -1, True))
        stream.change(StreamOptions(RequestOptions(boost=["kilo"]), None, False))
        with pytest.raises(tachy.TooManyStreams):
            recognizer.stream()
        stream.feed(beeps("Echo", 3.2, "golf"))
        stream.finish()
        results = [result for result in stream if result.is_final]
    assert utterances(results) == ["Alpha golf", "Echo golf"]
    assert results[1].start == results[0].end == 0.64 and backend.rows[-1].phrases is not None
