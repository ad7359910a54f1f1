"""Cutting, joining and channels."""

import tracemalloc

import numpy as np
import pytest
import soundfile

from support.tones import RATE, ToneBackend, hush, speak, tone_recognizer
from tachy import Word
from tachy.audio.cutting import Cutter
from tachy.text.stitching import stitch


def pieces(samples, block, max_seconds=10):
    cutter, found = Cutter(max_seconds * RATE), []
    for start in range(0, len(samples), block):
        cutter.add(samples[start : start + block])
        found += iter(cutter.cut, None)
    return [*found, cutter.rest()]


@pytest.mark.parametrize("offset", [0, 0.3])
def test_cuts_fall_in_pauses_and_cover_everything(offset):
    samples = speak(120, pause_every=7).samples
    found = pieces(samples + np.float32(offset), RATE)
    np.testing.assert_array_equal(
        np.concatenate([piece.samples for piece in found]), samples + np.float32(offset)
    )
    assert len(found) > 12
    for piece in found[1:]:
        assert np.abs(samples[piece.start - 1600 : piece.start + 1600]).max() < 0.01


def test_the_longer_pause_is_chosen():
    parts = [
        speak(7).samples,
        hush(0.3),
        speak(4).samples,
        hush(0.9),
        speak(4).samples,
        hush(0.3),
        speak(40).samples,
    ]
    start = sum(map(len, parts[:3]))
    assert start < pieces(np.concatenate(parts), RATE, max_seconds=40)[1].start < start + len(parts[3])


def test_cuts_do_not_depend_on_block_sizes():
    samples = np.concatenate([speak(30, pause_every=5).samples, speak(30).samples])
    cuts = [
        [(piece.start, piece.overlap) for piece in pieces(samples, block)] for block in (997, RATE, 10**7)
    ]
    assert cuts[0] == cuts[1] == cuts[2]
    assert {bool(overlap) for _, overlap in cuts[0][:-1]} == {False, True}


@pytest.mark.parametrize("pause_every", [None, 6, 40])
@pytest.mark.parametrize("max_clip_seconds", [3, 10, 40])
def test_every_word_comes_once_at_its_time(max_clip_seconds, pause_every):
    with tone_recognizer(ToneBackend(max_clip_seconds)) as recognizer:
        for seed in range(4):
            speech, lead = speak(200, seed, pause_every), seed * 0.037
            transcript = recognizer.transcribe(np.concatenate([hush(lead), speech.samples]))
            assert transcript.text == speech.text
            starts = [word.start - lead for word in transcript.words]
            assert starts == pytest.approx(speech.starts, abs=0.045)


def test_joins_inside_speech_leave_no_capitals_or_full_stops():
    speech = speak(410)
    with tone_recognizer(ToneBackend(sentences=True)) as recognizer:
        assert recognizer.transcribe(speech.samples).text == speech.text.capitalize() + "."


@pytest.mark.parametrize(
    ("earlier", "later", "joined"),
    [
        ([("a", 1.5, 1.7), ("no", 1.95, 2.03)], [("No", 2.11, 2.19), ("b", 2.5, 2.8)], "a no b"),
        ([("grey", 1.7, 2.2), ("c", 3.9, 4)], [("gray", 1.8, 2.3), ("cat", 3.9, 4.2)], "grey cat"),
        ([("grey", 1.8, 2.3)], [("gray", 1.7, 2.2)], "gray"),
        ([], [("ing", 0, 0.2), ("faint", 1.6, 1.9)], "faint"),
        ([("faint", 1.6, 1.9), ("th", 3.9, 4)], [], "faint"),
    ],
)
def test_hearings_that_disagree_still_give_each_word_once(earlier, later, joined):
    words = stitch([Word(*word, 1) for word in earlier], [Word(*word, 1) for word in later], 0, 4)
    assert " ".join(word.word for word in words) == joined


def test_speech_is_heard_on_both_sides_of_a_long_silence(recognizer, backend):
    speech = speak(4)
    transcript = recognizer.transcribe(
        np.concatenate([speech.samples, np.zeros(300 * RATE, "f"), speech.samples])
    )
    assert transcript.text == f"{speech.text} {speech.text}"
    assert sum(len(clip.samples) for clip in backend.clips) < 10 * RATE


def test_memory_does_not_grow_with_length(recognizer, backend, tmp_path):
    backend.keep_clips = False
    speech, peaks = speak(60, pause_every=8), []
    for minutes in (3, 20):
        with soundfile.SoundFile(tmp_path / "long.wav", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(speech.samples)
        tracemalloc.start()
        transcript = recognizer.transcribe(tmp_path / "long.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert transcript.text == " ".join([speech.text] * minutes)
    # The 17 more minutes are 65 MB of samples.
    assert peaks[1] < peaks[0] + 8e6


def test_words_are_reported_in_order_as_pieces_finish(recognizer):
    reports = []
    transcript = recognizer.submit(speak(100, pause_every=30).samples, on_words=reports.append).result()
    assert len(reports) > 9
    assert [word for report in reports for word in report] == transcript.words


@pytest.mark.parametrize("seconds", [5, 45])
def test_separate_channels_are_heard_apart_and_labelled(recognizer, seconds):
    sides = [speak(seconds, seed=1, pause_every=4, pause=1), speak(seconds, seed=2, pause_every=3, pause=1)]
    call = np.zeros((max(len(side.samples) for side in sides), 3), np.float32)
    for channel, side in enumerate(sides):
        call[: len(side.samples), channel] = side.samples
    transcript = recognizer.transcribe(call, channels="separate")
    assert [channel.text for channel in transcript.channels] == [sides[0].text, sides[1].text, ""]
    assert [word.word for word in transcript.words if word.channel == 1] == sides[1].words
    starts = [segment.start for segment in transcript.segments]
    assert starts == sorted(starts) and {segment.channel for segment in transcript.segments} == {0, 1}
