"""Voices on their way from the back end to labelled words. Here a speaker is a loudness."""

import copy
import pickle
import subprocess
import sys
import threading
import tracemalloc
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

import tachy.speakers
from support.tones import RATE, VOICE_WIDTH, ToneBackend, conversation, hush, said_by, speak, tone_recognizer
from tachy import OptionError, Transcript, Word
from tachy.live.results import join_results
from tachy.live.stream import StreamOptions
from tachy.pipeline.request import RequestOptions
from tachy.pipeline.voice_track import VoiceTrack
from tachy.recordings import job, labelling
from tachy_engines.backend import NO_TOKENS, with_voices


@pytest.fixture
def backend():
    backend = ToneBackend()
    backend.voiced = True
    return backend


@pytest.fixture
def recognizer(backend):
    with tone_recognizer(backend) as recognizer:
        yield recognizer


def speakers_of(parts):
    return [part.speaker for part in parts]


def test_a_word_with_a_speaker_is_still_five_fields():
    plain, word = Word("Hi", 0, 1, 0.5), Word("Hi", 0, 1, 0.5, speaker=2)
    assert (plain.speaker, word.speaker, len(word)) == (None, 2, 5)
    assert word == plain == ("Hi", 0, 1, 0.5, None) and hash(word) == hash(plain)
    assert repr(word) == "Word(word='Hi', start=0, end=1, confidence=0.5, channel=None, speaker=2)"
    assert word._asdict() == plain._asdict() | {"speaker": 2}
    transcript = Transcript("Hi", [word], 1)
    copies = [pickle.loads(pickle.dumps(word)), copy.deepcopy(word), asdict(transcript)["words"][0]]
    assert speakers_of([*copies, word._replace(end=2), plain._replace(speaker=2)]) == [2] * 5
    assert type(word._replace(speaker=None)) is Word
    (segment,) = pickle.loads(pickle.dumps(transcript.segments))
    assert (segment.speaker, len(segment)) == (2, 5)
    with pytest.raises(ValueError, match="speakers"):
        word._replace(speakers=1)
    with pytest.raises(AttributeError):
        word.speaker = 1


def test_a_word_sums_its_own_frames_of_the_latest_clip():
    track, step = VoiceTrack(1600), 0.1
    for start, since, value in ((0, 0, 1), (8000, 12_800, 10), (48_000, 0, 100)):
        track.add(with_voices(NO_TOKENS, np.full((10, 2), value, np.float16)), start, since)
    spans = [(0, 3), (7, 10), (12, 12), (20, 25), (39, 45)]
    vectors, frames = track.over([Word("", start * step, end * step, 1) for start, end in spans])
    assert frames.tolist() == [3, 3, 1, 0, 1]
    assert vectors[:, 0].tolist() == [3, 21, 10, 0, 100]


@pytest.mark.parametrize("speakers", ["auto", 3])
@pytest.mark.parametrize("pause_every", [None, 5], ids=["cut in speech", "cut at pauses"])
def test_a_long_recording_is_labelled_across_its_cuts(recognizer, monkeypatch, speakers, pause_every):
    monkeypatch.setattr(labelling, "BLOCK_SECONDS", 20)
    samples, expected = conversation([2, 0, 2, 1, 0, 1], seconds=13, pause_every=pause_every)
    transcript = recognizer.transcribe(samples, speakers=speakers)
    assert speakers_of(transcript.words) == [{2: 0, 0: 1, 1: 2}[speaker] for speaker in expected]
    assert transcript.words == recognizer.transcribe(samples).words
    assert all(set(speakers_of(one.words)) == {one.speaker} for one in transcript.segments)


def test_every_way_in_gives_the_same_labels(recognizer):
    samples, expected = conversation([0, 1], seconds=4)
    many = recognizer.transcribe_many([samples, hush(1), samples.astype(np.float64)], speakers=2)
    submitted = recognizer.submit(samples, speakers=2).result(30)
    assert [speakers_of(one.words) for one in (*many, submitted)] == [expected, [], expected, expected]


def test_only_requests_for_speakers_ask_for_voices(recognizer, backend):
    samples, _ = conversation([0, 1], seconds=4)
    assert set(speakers_of(recognizer.transcribe(samples).words)) == {None}
    assert not any(clip.voices for clip in backend.clips)


def test_words_of_a_second_hearing_and_of_filters_get_their_speakers(recognizer, backend):
    samples, expected = conversation([0, 1], seconds=4)
    whole = recognizer.transcribe(samples)
    hear = backend._hear

    def skip_the_second_turn(clip):
        heard = hear(clip)
        if not clip.voices:
            return heard
        return with_voices([part[heard.frames < 110] for part in heard], heard.voices)

    backend._hear = skip_the_second_turn
    assert len(recognizer.transcribe(samples, speakers=2, second_hearings=False).words) < len(expected) - 5
    assert speakers_of(recognizer.transcribe(samples, speakers=2).words) == expected
    last = " ".join(word.word for word in whole.words[-3:])
    merged = recognizer.transcribe(samples, speakers=2, replace={last: "end"}).words[-1]
    assert (merged.word, merged.speaker) == ("end", 1)


@pytest.mark.parametrize(
    ("speakers", "left", "right"),
    [("auto", {1, 2}, {0}), (3, {1, 2}, {0}), (2, {1}, {0}), (1, {0}, {0})],
)
def test_speakers_are_numbered_across_channels(recognizer, speakers, left, right):
    first = np.concatenate([hush(2), conversation([0, 1, 0, 1], seconds=6)[0]])
    second = said_by(0, speak(8, seed=9).samples)  # As loud as a speaker on the other channel.
    sides = np.stack([first, np.pad(second, (0, len(first) - len(second))), np.zeros_like(first)])
    call = recognizer.transcribe(sides, channels="separate", speakers=speakers)
    assert [set(speakers_of(side.words)) for side in call.channels] == [left, right, set()]
    assert list(dict.fromkeys(speakers_of(call.words))) == sorted(left | right)


def test_a_recording_keeps_minutes_of_frames_and_a_vector_for_each_word():
    voices, words = labelling.ChannelVoices(1280), []
    piece = with_voices(NO_TOKENS, np.ones((250, VOICE_WIDTH), np.float16))
    voices.track.add(piece, 0)
    voices.track.over([Word("", 0, 1, 1)])  # Its imports are not counted.
    tracemalloc.start()
    for start in range(0, 3 * 3600, 20):
        voices.track.add(piece, start * RATE)
        words += [Word("word", start + 1, start + 1.4, 1)] * (start < 3600)
        voices.keep_up(words, start)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3e6
    assert voices.voiceprints(words).frames.tolist() == [5] * 180


def test_slow_labelling_holds_up_no_other_request_and_fails_alone(recognizer, monkeypatch):
    short, _ = conversation([0, 1], seconds=4)
    long, _ = conversation([0, 1], seconds=12)
    label_words, started, release = tachy.speakers.label_words, threading.Semaphore(0), threading.Event()

    def slow(words, *rest):
        if len(words) <= job.FEW_WORDS:
            return label_words(words, *rest)
        started.release()
        release.wait(30)
        raise MemoryError

    monkeypatch.setattr(job, "FEW_WORDS", 40)
    monkeypatch.setattr(tachy.speakers, "label_words", slow)
    stuck = [recognizer.submit(long, speakers=2) for _ in range(3)]
    assert started.acquire(timeout=30) and started.acquire(timeout=30)
    assert recognizer.submit(short, speakers=2).result(30).words[-1].speaker == 1
    assert not any(future.done() for future in stuck)
    release.set()
    assert all(isinstance(future.exception(30), MemoryError) for future in stuck)


@pytest.mark.parametrize("speakers", ["auto", 2])
def test_a_stream_labels_its_final_words_through_every_turn(recognizer, speakers):
    samples, expected = conversation([0, 1, 0, 1], seconds=11, pause_every=6)
    options, results = RequestOptions(speakers=speakers), []
    with recognizer.stream(options=options) as stream:
        stream.feed(samples)
        with pytest.raises(OptionError, match="speakers cannot change"):
            stream.change(StreamOptions(RequestOptions(), 0.6, True))
        stream.change(StreamOptions(replace(options, language="en"), 0.6, True))
        more, rest = conversation([1], seconds=4)
        stream.feed(more)
        stream.finish()
        results += stream
        assert stream._voices.track.seconds < 45
    assert speakers_of(join_results(results).words) == expected + rest


IMPORTS = """
import sys
from support.tones import ToneBackend, conversation, tone_recognizer

def loaded():
    return {name for name in sys.modules if name.startswith(("scipy", "tachy.speakers"))}

ToneBackend.voiced, (samples, _) = True, conversation([0, 1], seconds=4)
with tone_recognizer() as recognizer:
    assert recognizer.transcribe(samples).words and not loaded()
    with recognizer.stream(speakers="auto") as stream:
        before = loaded()
        stream.feed(samples)
        stream.finish()
        assert list(stream) and recognizer.transcribe(samples, speakers="auto").words
    assert loaded() == before, loaded() - before
"""


def test_only_preparing_for_speakers_imports_what_they_need():
    subprocess.run([sys.executable, "-c", IMPORTS], cwd=Path(__file__).parents[1], check=True)


@pytest.mark.parametrize("speakers", [0, -1, 33, True, 2.0, "2", "many", [2]])
def test_a_wrong_count_is_refused(recognizer, speakers):
    with pytest.raises(OptionError, match="Use auto, or a number from 1 to 32"):
        recognizer.transcribe(hush(1), speakers=speakers)


def test_a_model_with_no_head_says_so():
    with tone_recognizer() as recognizer:
        for call in (
            lambda: recognizer.transcribe(hush(1), speakers=2),
            lambda: recognizer.stream(speakers=2),
        ):
            with pytest.raises(OptionError, match="no speaker head"):
                call()
        assert not recognizer.open_streams
