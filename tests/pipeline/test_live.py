"""Streams, through growing windows."""

import asyncio
import threading
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import tachy
from support.tones import RATE, ToneBackend, hush, speak, tone_recognizer
from tachy.live.results import join_results
from tachy.live.stream import MAX_BACKLOG


def finals(recognizer, *messages, **options):
    with recognizer.stream(**options) as stream:
        for message in messages:
            stream.finalize() if message is None else stream.feed(message)
        stream.finish()
        return [result for result in stream if result.is_final]


def in_step(recognizer, samples, **options):
    """Each result, with the audio that had been fed when it came."""
    results = []
    with recognizer.stream(**options) as stream:
        for end in range(1600, len(samples), 1600):
            stream.feed(samples[end - 1600 : end])
            while stream._listener._awaited is None:
                threading.Event().wait(0.0005)
            recognizer.submit(np.zeros(0)).result()
            results += [(result, end / RATE) for result in stream.poll()]
    return results


@pytest.mark.parametrize("pause_every", [None, 5])
@pytest.mark.parametrize("max_clip_seconds", [4, 10])
def test_finals_hold_each_word_once_and_tile_the_audio(max_clip_seconds, pause_every):
    speech = speak(90, pause_every=pause_every, pause=0.9)
    with tone_recognizer(ToneBackend(max_clip_seconds)) as recognizer:
        results = finals(recognizer, speech.samples)
    transcript = join_results(results)
    assert transcript.text == speech.text
    assert [word.start for word in transcript.words] == pytest.approx(speech.starts, abs=0.045)
    assert (results[0].start, results[-1].end) == (0, len(speech.samples) / RATE)
    assert all(result.end == following.start for result, following in pairwise(results))
    assert all(r.start <= word.start <= word.end <= r.end for r in results for word in r.words)
    assert max(result.end - result.start for result in results) < 7


def test_the_windows_edges_leave_no_capitals_or_full_stops():
    speech = speak(40)
    with tone_recognizer(ToneBackend(sentences=True)) as recognizer:
        assert join_results(finals(recognizer, speech.samples)).text == speech.text.capitalize() + "."


def test_results_do_not_depend_on_the_messages(recognizer):
    pcm = (speak(20, pause_every=6, pause=1).samples * 32768).astype("<i2")
    data, expected = pcm.tobytes(), finals(recognizer, pcm)
    assert (
        finals(recognizer, *(data[start : start + 1001] for start in range(0, len(data), 1001))) == expected
    )
    for seed in range(3):
        cuts = np.sort(np.random.default_rng(seed).integers(0, len(pcm), 50))
        assert finals(recognizer, *np.split(pcm / np.float32(32768), cuts)) == expected


def test_words_are_settled_within_two_seconds_and_then_never_change(recognizer):
    speech = speak(15, pause_every=9, pause=1)
    done, promised, settled_at = [], "", {}
    results = in_step(recognizer, np.concatenate([speech.samples, hush(3)]))
    for result, now in results:
        assert result.text.startswith(promised)
        promised = "" if result.is_final else result.text[: result.settled]
        for index in range(len(done) + len(result.text[: result.settled].split())):
            settled_at.setdefault(index, now)
        done += result.words if result.is_final else []
    assert [word.word for word in done] == speech.words
    assert max(settled_at[index] - word.end for index, word in enumerate(done)) <= 2
    assert any(result.settled < len(result.text) for result, _ in results)


def test_pauses_end_utterances(recognizer):
    speech = speak(12, pause_every=4, pause=1)
    audio = np.concatenate([speech.samples, hush(5)])
    *utterances, last = finals(recognizer, audio)
    assert [result.text.split() for result in utterances] == [
        speech.words[first : first + 4] for first in range(0, len(speech.words), 4)
    ]
    assert all(result.ends_utterance and not result.flushed for result in utterances)
    assert (last.text, last.flushed) == ("", True)
    assert sum(result.ends_utterance for result in finals(recognizer, audio, endpointing=1.5)) == 2
    assert sum(result.ends_utterance for result in finals(recognizer, audio, endpointing=None)) == 1


def test_interim_results_can_be_turned_off(recognizer):
    results = in_step(recognizer, speak(9).samples, interim=False)
    assert results and all(result.is_final for result, _ in results)


def test_each_finalize_gets_one_answer_with_the_last_word(recognizer):
    first, second = speak(1.5, seed=1), speak(2.5, seed=2)
    whole_hops = np.concatenate([hush(4)[len(second.samples) :], second.samples])
    results = finals(recognizer, None, first.samples, None, None, whole_hops)
    assert [result.text for result in results] == ["", first.text, "", second.text]
    assert all(result.flushed for result in results)
    assert results[-1].words[-1].end == pytest.approx(len(first.samples) / RATE + 4, abs=0.045)


def test_a_stream_hears_after_a_long_silence_in_constant_memory(recognizer, backend):
    backend.keep_clips = False
    speech, sizes = speak(20, pause_every=6, pause=1), []
    tracemalloc.start()
    with recognizer.stream() as stream:
        for _ in range(6):
            for audio in (speech.samples, np.zeros(300 * RATE, np.int16), speech.samples):
                stream.feed(audio)
            stream.finalize()
            results = [next(stream)]
            while not results[-1].flushed:
                results.append(next(stream))
            assert join_results(results).text == f"{speech.text} {speech.text}"
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[0] + 2e6


def test_a_fast_sender_waits_for_the_model(recognizer, backend):
    backend.running.clear()
    speech, stream = speak(60), recognizer.stream()
    sender = threading.Thread(target=lambda: (stream.feed(speech.samples), stream.finish()))
    sender.start()
    sender.join(0.3)
    assert sender.is_alive() and stream._fed <= 2 * MAX_BACKLOG
    backend.running.set()
    assert join_results(stream).text == speech.text


def test_closing_releases_a_waiting_sender(recognizer, backend):
    backend.running.clear()
    stream = recognizer.stream()
    threading.Timer(0.1, stream.close).start()
    with pytest.raises(tachy.TachyError, match="has ended"):
        stream.feed(speak(60).samples)
    assert list(stream) == []


def test_streams_run_side_by_side_in_asyncio(recognizer):
    async def converse(speech):
        async def send():
            await stream.feed_async(speech.samples)
            stream.finish()

        with recognizer.stream() as stream:
            sender = asyncio.create_task(send())
            results = [result async for result in stream]
            await sender
        return join_results(results).text

    async def together():
        return await asyncio.gather(*map(converse, speeches))

    speeches = [speak(30, seed, pause_every=7) for seed in range(3)]
    for _ in range(2):
        assert asyncio.run(together()) == [speech.text for speech in speeches]


def test_a_full_recognizer_refuses_until_a_stream_ends(recognizer):
    streams = [recognizer.stream() for _ in range(3)]
    with pytest.raises(tachy.TooManyStreams, match="All 3"):
        recognizer.stream()
    streams[0].close()
    streams[0].close()
    streams[1].finish()
    assert recognizer.open_streams == 1
    recognizer.stream()


def test_bad_audio_is_refused_or_repaired(recognizer, backend):
    speech = speak(2)
    speech.samples[1001] = np.nan
    assert join_results(finals(recognizer, speech.samples[:, None])).text == speech.text
    assert all(np.isfinite(clip.samples).all() for clip in backend.clips)
    for audio in ("talk.wav", np.zeros((100, 2))):
        with pytest.raises(tachy.AudioError, match="mono"), recognizer.stream() as stream:
            stream.feed(audio)
    with pytest.raises(tachy.OptionError, match="endpointing"):
        recognizer.stream(endpointing=float("nan"))
