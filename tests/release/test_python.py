"""Every name that `tachy` and `tachy.losses` exported, with its arguments by position and by keyword."""

import asyncio
import io
import math
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import tachy
from tachy import (
    AudioError,
    AudioLimits,
    AudioTooLong,
    DeviceError,
    Excerpt,
    LiveResult,
    ModelError,
    OptionError,
    Recognizer,
    Segment,
    Stream,
    TachyError,
    TooManyStreams,
    Transcript,
    Word,
    load,
    to_srt,
    to_vtt,
)

OPTIONS = {"boost": ["river"], "language": "en", "channels": "mix", "limits": AudioLimits(60, 10**7)}


@pytest.fixture(scope="module", params=["windowed", "cache-aware"])
def recognizer(request, stored, streaming_model):
    with load(stored / "model" if request.param == "windowed" else str(streaming_model), "cpu") as loaded:
        yield loaded


@pytest.fixture(scope="module")
def samples(speech):
    return soundfile.read(speech, dtype="int16")[0]


def final_text(results):
    return "".join(("" if r.attached else " ") + r.text for r in results if r.is_final and r.text).strip()


def test_a_star_import_gives_every_name():
    names = """AudioError AudioLimits AudioTooLong DeviceError Excerpt LiveResult ModelError OptionError
        Recognizer Segment Stream TachyError TooManyStreams Transcript Word load to_srt to_vtt"""
    assert set(names.split()) <= set(tachy.__all__)


def test_every_keyword_of_load(streaming_model, speech):
    recognizer = load(
        model=streaming_model,
        device="cpu",
        precision="fp32",
        max_clip_seconds=40,
        batch_seconds=80.0,
        memory_gb=1.0,
        threads=1,
        chunk_ms=560,
        max_streams=1,
    )
    assert isinstance(recognizer, Recognizer) and recognizer.transcribe(audio=speech).text
    with recognizer.stream(), pytest.raises(TooManyStreams):
        assert (recognizer.open_streams, recognizer.max_streams) == (1, 1)
        recognizer.stream()
    recognizer.close()
    with pytest.raises(TachyError):
        recognizer.transcribe(speech)
    unset = dict.fromkeys(["precision", "batch_seconds", "memory_gb", "threads", "chunk_ms"])
    load(streaming_model, "cpu", **unset).close()


def test_every_kind_of_audio(recognizer, speech, samples):
    data = speech.read_bytes()
    sources = [
        str(speech),
        data,
        bytearray(data),
        io.BytesIO(data),
        Excerpt(speech),
        samples,
        samples / 32768,
    ]
    assert {recognizer.transcribe(source).text for source in sources} == {recognizer.transcribe(speech).text}
    assert Excerpt(speech, 1.0, 2.0) == Excerpt(path=speech, offset=1.0, duration=2.0)
    assert recognizer.transcribe(Excerpt(speech, 1.0, 2.0)).duration == 2.0


def test_the_three_calls_take_the_same_options(recognizer, speech):
    transcript, early = recognizer.transcribe(speech, **OPTIONS), []
    future = recognizer.submit(audio=speech, on_words=early.extend, priority=None, **OPTIONS)
    assert isinstance(future, Future) and future.result().words == early
    many = recognizer.transcribe_many(audio=iter([speech, b"no audio"]), return_errors=True, **OPTIONS)
    assert next(many).text == future.result().text == transcript.text != ""
    assert isinstance(next(many), AudioError)
    many.close()
    assert recognizer.transcribe(speech, boost="river", language="en").text == transcript.text

    async def awaited():
        return await asyncio.wrap_future(recognizer.submit(speech, **OPTIONS))

    assert asyncio.run(awaited()).text == transcript.text


def test_results_unpack(recognizer, speech, samples):
    transcript = recognizer.transcribe(speech)
    assert isinstance(transcript, Transcript) and transcript.duration == pytest.approx(len(samples) / 16_000)
    assert (transcript.warnings, transcript.channels) == ((), ())
    assert transcript.language is None or isinstance(transcript.language, str)

    word, start, end, confidence, channel = first = transcript.words[0]
    assert first == Word(word=word, start=start, end=end, confidence=confidence, channel=channel)
    assert (first.word, first.start, first.end, first.confidence, first.channel) == first
    assert transcript.text.startswith(word) and start <= end and 0 <= confidence <= 1 and channel is None

    text, start, end, words, channel = segment = transcript.segments[0]
    assert segment == Segment(text=text, start=start, end=end, words=words, channel=channel)
    assert (segment.text, segment.start, segment.end, segment.words, segment.channel) == segment
    assert words[0] == first


def test_separate_channels(recognizer, samples):
    transcript = recognizer.transcribe(np.stack([samples, samples[::-1]]), channels="separate")
    assert [{word.channel for word in side.words} for side in transcript.channels] == [{0}, {1}]
    assert {segment.channel for segment in transcript.segments} == {0, 1}


def test_results_can_be_made_and_changed_by_hand():
    words = [Word("Good", 0.0, 0.5, 0.9), Word("day", 0.5, 1.0, 0.8, None)._replace(word="morning.")]
    assert words[0]._asdict() == {"word": "Good", "start": 0, "end": 0.5, "confidence": 0.9, "channel": None}
    transcript = Transcript("Good morning.", words, 1.0, "en", ("late",), ())
    named = Transcript(text="Good morning.", words=words, duration=1.0)
    assert replace(named, language="en", warnings=("late",), channels=()) == transcript
    assert transcript.segments == [Segment("Good morning.", 0.0, 1.0, words)]
    assert to_srt(transcript).startswith("1\n00:00:00,000 --> 00:00:01,000\nGood morning.\n")
    assert to_vtt(transcript).startswith("WEBVTT\n\n00:00:00.000 --> 00:00:01.000\nGood morning.\n")
    assert (to_srt(transcript=named), to_vtt(transcript=named)) == (to_srt(named), to_vtt(named))


def test_a_stream_from_a_thread_and_from_asyncio(recognizer, samples):
    options, results = {"boost": ["river"], "language": "en", "endpointing": 0.6}, []
    with recognizer.stream(interim=True, **options) as stream:
        assert isinstance(stream, Stream) and not stream.warnings
        stream.feed(samples[:32_000])
        stream.finalize()
        results += stream.poll()
        stream.feed(audio=samples[32_000:].tobytes())
        stream.finish()
        results += stream
        assert stream.heard_seconds == pytest.approx(len(samples) / 16_000)
    assert [result.end for result in results if result.flushed] == pytest.approx([2, len(samples) / 16_000])

    async def listen():
        with recognizer.stream(interim=False, **options) as stream:
            await stream.feed_async(samples[:32_000])
            stream.finalize()
            await stream.feed_async(audio=samples[32_000:])
            stream.finish()
            return [result async for result in stream]

    finals = asyncio.run(listen())
    assert all(result.is_final for result in finals) and final_text(finals) == final_text(results) != ""

    text, words, start, end, is_final, ends_utterance, flushed, settled, attached, language = last = finals[
        -1
    ]
    assert is_final and ends_utterance and flushed and settled == len(text) and start <= end
    assert last == LiveResult(text, words, start, end, True, True, True, settled, attached, language)
    names = "text words start end is_final ends_utterance flushed settled attached language"
    assert last == LiveResult(**{name: getattr(last, name) for name in names.split()})


def test_a_closed_stream_takes_no_more(recognizer, samples):
    stream = recognizer.stream(endpointing=None)
    stream.close()
    assert list(stream) == []
    with pytest.raises(TachyError):
        stream.feed(samples)


def test_errors(recognizer, speech, stored):
    kinds = AudioError, AudioTooLong, OptionError, ModelError, DeviceError, TooManyStreams
    assert all(issubclass(kind, TachyError) for kind in kinds)
    assert issubclass(AudioTooLong, AudioError) and issubclass(AudioError, ValueError)
    for limits in (
        AudioLimits(1),
        AudioLimits(None, 100),
        AudioLimits(max_seconds=1),
        AudioLimits(max_bytes=9),
    ):
        with pytest.raises(AudioTooLong):
            recognizer.transcribe(speech, limits=limits)
    with pytest.raises(AudioError):
        list(recognizer.transcribe_many([b"no audio"]))
    with pytest.raises(OptionError):
        recognizer.transcribe(speech, channels="both")
    with pytest.raises(ModelError):
        load(stored / "recordings", "cpu")
    with pytest.raises(DeviceError):
        load(stored / "model", "cuda:99")


def test_the_losses():
    import torch

    from tachy.losses import CtcLoss, LossInputError, RnntLoss, TdtLoss

    options = {"blank": -1, "reduction": "sum", "clamp": math.inf, "validate": True}
    # One frame, one label and four tokens, all as likely as each other. So are TDT's two durations.
    cases = [
        (CtcLoss(**options), (1, 1, 4), math.log(4)),
        (RnntLoss(fastemit=0.0, **options), (1, 1, 2, 4), 2 * math.log(4)),
        (TdtLoss([0, 1], fastemit=0.0, sigma=0.0, **options), (1, 1, 2, 6), 2 * math.log(8)),
        (TdtLoss(durations=(0, 1)), (1, 1, 2, 6), 2 * math.log(8)),
    ]
    for loss, shape, expected in cases:
        logits = torch.zeros(shape, requires_grad=True)
        value = loss(logits=logits, labels=torch.tensor([[2]]), frame_counts=[1], label_counts=[1])
        value.backward()
        same, gradient = loss.with_gradient(
            np.zeros(shape, np.float32), np.array([[2]]), [1], [1], stream=None
        )
        assert value.item() == pytest.approx(expected, rel=1e-5) == float(same)
        np.testing.assert_allclose(gradient, logits.grad, atol=1e-6)
        with pytest.raises(LossInputError):
            loss(logits, torch.tensor([[9]]), [1], [1])
