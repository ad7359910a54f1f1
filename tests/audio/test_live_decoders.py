"""Live decoders give the right samples, soon, wherever the bytes are cut."""

import gc
import io
import itertools
import os
import struct
import threading

import numpy as np
import pytest
import soundfile

from support.recordings import compressed, pitch, plain, rms, sweep, tone
from tachy.audio import AudioError, AudioTooLong, ContainerDecoder, PcmDecoder, read_audio

SUBTYPES = {
    "s16": "PCM_16",
    "s24": "PCM_24",
    "s32": "PCM_32",
    "u8": "PCM_U8",
    "f32": "FLOAT",
    "mulaw": "ULAW",
    "alaw": "ALAW",
}
LIVE_WEBM = {"live": "1", "cluster_time_limit": "100"}
STREAMS = {
    "webm": lambda: compressed(sweep(3, 48_000), 48_000, "webm", "libopus", piped=True, options=LIVE_WEBM),
    "ogg": lambda: compressed(sweep(3, 48_000), 48_000, "ogg", "libopus", options={"page_duration": "20000"}),
    "wav": lambda: compressed(sweep(3, 44_100), 44_100, "wav", "pcm_s16le", piped=True),
    "wav-extensible": lambda: plain(np.stack([sweep(3)] * 2, 1), 16_000, "WAVEX", "PCM_24"),
    "mp3": lambda: compressed(sweep(3, 44_100), 44_100, "mp3", "libmp3lame", piped=True),
    "aac": lambda: compressed(sweep(3, 44_100), 44_100, "adts", "aac"),
    "flac": lambda: plain(sweep(3), 16_000, "FLAC"),
    "fragmented-mp4": lambda: compressed(
        sweep(3, 48_000), 48_000, "mp4", "aac", options={"movflags": "empty_moov", "frag_duration": "100000"}
    ),
}


def raw(samples, encoding):
    return plain(samples, 16_000, "RAW", SUBTYPES[encoding], endian="LITTLE")


def run(decoder, data, cuts=()):
    edges = [0, *sorted(cuts), len(data)]
    return np.concatenate(
        [*(decoder.feed(data[a:b]) for a, b in itertools.pairwise(edges)), decoder.finish()]
    )


def random_cuts(data, seed):
    return [*range(1, 60), *np.random.default_rng(seed).integers(0, len(data), 150)]


@pytest.mark.parametrize("encoding", SUBTYPES)
def test_each_encoding_equals_libsndfile(encoding):
    data = raw(sweep(0.2), encoding) + (b"" if encoding == "f32" else bytes(range(256)) * 3)
    form = {"format": "RAW", "samplerate": 16_000, "channels": 1, "endian": "LITTLE"}
    expected, _ = soundfile.read(io.BytesIO(data), dtype="float32", subtype=SUBTYPES[encoding], **form)
    samples = run(PcmDecoder(encoding), data)
    assert samples.dtype == np.float32
    np.testing.assert_array_equal(samples, expected)


@pytest.mark.parametrize("encoding", SUBTYPES)
@pytest.mark.parametrize(
    ("rate", "channels"), [(16_000, 1), (8_000, 1), (44_100, 2), (24_000, 3), (7_919, 1)]
)
def test_raw_samples_do_not_depend_on_the_cuts(encoding, rate, channels):
    data = raw(np.stack([tone(1, rate) * (-1) ** channel for channel in range(channels)], 1), encoding)
    whole = run(PcmDecoder(encoding, rate, channels), data)
    assert abs(len(whole) - 16_000) <= 1
    assert pitch(whole) == pytest.approx(440, abs=1)
    assert rms(whole) == pytest.approx(rms(tone(1)), rel=0.02)
    for cuts in (random_cuts(data, rate), range(0, len(data), 1001)):
        np.testing.assert_array_equal(run(PcmDecoder(encoding, rate, channels), data, cuts), whole)


@pytest.mark.parametrize("rate", [8_000, 24_000, 48_000])
def test_resampling_holds_under_5_ms_back(rate):
    decoder, given = PcmDecoder("s16", rate), 0
    for step in range(1, 50):
        given += len(decoder.feed(bytes(rate // 50)))
        assert 160 * step - given < 80


def test_raw_decoder_goes_on_after_finish():
    decoder, data = PcmDecoder("s16", 24_000), raw(tone(0.5, 24_000), "s16")
    np.testing.assert_array_equal(run(decoder, data), run(decoder, data))


def test_raw_decoders_start_no_threads():
    count = (lambda: len(os.listdir("/proc/self/task"))) if os.name == "posix" else threading.active_count  # noqa: PTH208
    decoders = [PcmDecoder("mulaw", 8_000) for _ in range(20)]
    before = count()
    for decoder in decoders:
        decoder.feed(bytes(160))
    assert count() < before + 10


def test_floats_that_are_not_numbers_are_silenced():
    decoder = PcmDecoder("f32")
    samples = decoder.feed(struct.pack("<4f", 0.5, float("nan"), float("-inf"), 1e30))
    assert samples.tolist() == [0.5, 0, 0, 0]
    assert len(decoder.warnings) == 1


@pytest.mark.parametrize("form", [("opus", 16_000, 1), ("s16", 0, 1), ("s16", 10**9, 1), ("s16", 8_000, 0)])
def test_impossible_forms_are_refused(form):
    with pytest.raises(AudioError, match="Use"):
        PcmDecoder(*form)


@pytest.mark.parametrize("name", STREAMS)
def test_a_container_equals_its_file_wherever_it_is_cut(name):
    data = STREAMS[name]()
    decoder = ContainerDecoder()
    whole, from_file = run(decoder, data), read_audio(data)
    assert decoder.warnings == []
    assert abs(len(whole) - len(from_file)) <= 1
    assert rms(whole[:47_000] - from_file[:47_000]) < 0.005
    np.testing.assert_array_equal(run(ContainerDecoder(), data, random_cuts(data, 1)), whole)


@pytest.mark.parametrize("name", ["webm", "ogg", "wav", "mp3", "aac", "fragmented-mp4"])
def test_a_container_is_decoded_as_it_arrives(name):
    data = STREAMS[name]()
    decoder, seconds = ContainerDecoder(), 0
    step = len(data) // 10
    for index in range(10):
        seconds += len(decoder.feed(data[index * step : (index + 1) * step])) / 16_000
        assert seconds > 0.3 * (index + 1) - 0.25
    assert len(decoder.finish()) < 0.15 * 16_000


def test_a_wav_header_on_each_message_is_not_heard():
    parts = np.array_split(sweep(1), 4)
    trailer = b"LIST\x04\0\0\0INFO"
    samples = run(ContainerDecoder(), b"".join(plain(part) + trailer for part in parts))
    np.testing.assert_allclose(samples, sweep(1), atol=1e-4)


def test_a_wav_may_go_on_past_its_stated_size():
    samples = run(ContainerDecoder(), plain(sweep(1)[:800]) + raw(sweep(1)[800:], "s16"))
    np.testing.assert_allclose(samples, sweep(1), atol=1e-4)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: raw(tone(0.1), "s16"), "state their encoding"),
        (lambda: b"ffconcat version 1.0\nfile s.wav\n", "does not start as"),
        (lambda: b"\x1a\x45\xdf\xa3" + b"hello" * 999, "not audio"),
        (lambda: plain(tone(0.1), subtype="IMA_ADPCM"), "cannot be streamed"),
        (lambda: compressed(sweep(20), 16_000, "mp4", "aac"), "index at the end"),
    ],
)
def test_what_cannot_be_streamed_is_refused(data, cause):
    with pytest.raises(AudioError, match=cause):
        run(ContainerDecoder(), data())


def test_one_message_cannot_fill_the_memory():
    with pytest.raises(AudioTooLong, match="smaller"):
        run(ContainerDecoder(), plain(np.zeros(700 * 16_000, np.int16), container="FLAC"))


def test_a_stream_with_no_bytes_is_empty():
    assert len(ContainerDecoder().finish()) == 0


@pytest.mark.parametrize("closed", [True, False])
def test_an_abandoned_stream_leaves_no_thread(closed):
    before = set(threading.enumerate())
    decoder = ContainerDecoder()
    decoder.feed(STREAMS["webm"]()[:3000])
    (thread,) = set(threading.enumerate()) - before
    if closed:
        decoder.close()
    else:
        del decoder
        gc.collect()
        thread.join(10)
    assert not thread.is_alive()
