"""Odd, damaged and oversized recordings give what can be had, or an error that says why."""

import io
import os
import struct
import tracemalloc

import numpy as np
import pytest

from support.recordings import Pipe, compressed, pitch, plain, rms, sweep, tone, video, with_tracks
from tachy.audio import AudioError, AudioLimits, AudioTooLong, Excerpt, open_audio, read_audio
from tachy_engines.errors import OptionError


def decode(source, **options):
    with open_audio(source, **options) as audio:
        return np.concatenate(list(audio), axis=-1), audio.warnings


def mp3(samples, rate=44_100):
    return compressed(samples, rate, "mp3", "libmp3lame")


BARE_MP3 = {"write_xing": "0", "id3v2_version": "0"}
LONG = {
    "mp3": lambda: mp3(sweep(10, 44_100)),
    "flac": lambda: plain(sweep(10), container="FLAC"),
    "opus": lambda: compressed(sweep(10, 48_000), 48_000, "ogg", "libopus"),
    "webm": lambda: compressed(
        sweep(10, 48_000), 48_000, "webm", "libopus", options={"cluster_time_limit": "500"}
    ),
    "m4a": lambda: compressed(sweep(10), 16_000, "mp4", "aac"),
    "wav": lambda: plain(sweep(10)),
}


def test_joined_mp3s_of_two_rates_are_both_heard():
    stereo = np.stack([tone(2, 48_000, 900)] * 2, 1)
    data = mp3(tone(2, 44_100, 300)) + mp3(stereo, 48_000)
    samples, _ = decode(data)
    assert len(samples) / 16_000 == pytest.approx(4, abs=0.15)
    assert (pitch(samples[8000:24_000]), pitch(samples[-24_000:-8000])) == (300, 900)
    apart, warnings = decode(data, separate=True)
    assert apart.shape == (1, len(samples))
    assert any("number of channels changes" in warning for warning in warnings)


@pytest.mark.parametrize(
    "encode",
    [lambda x: plain(x, 48_000), lambda x: compressed(x, 48_000, "ogg", "libopus"), lambda x: mp3(x, 48_000)],
    ids=["wav", "ogg", "mp3"],
)
def test_files_joined_with_cat_are_both_heard(encode):
    samples, _ = decode(encode(tone(2, 48_000, 300)) + encode(tone(2, 48_000, 900)))
    assert len(samples) / 16_000 == pytest.approx(4, abs=0.15)
    assert (pitch(samples[8000:24_000]), pitch(samples[-24_000:-8000])) == (300, 900)


@pytest.mark.parametrize("name", ["mp3", "flac", "opus", "webm", "m4a"])
@pytest.mark.parametrize("junk", [bytes(4000), np.random.default_rng(0).bytes(4000)], ids=["zeros", "noise"])
def test_damage_midway_keeps_both_sides_and_warns(name, junk, capfd):
    data = bytearray(LONG[name]())
    data[len(data) // 2 : len(data) // 2 + 4000] = junk
    samples, warnings = decode(data)
    assert 8.5 < len(samples) / 16_000 < 10.2
    assert pitch(samples[:8000]) < 400 and pitch(samples[-8000:]) > 2800
    assert warnings
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("large_frames_first", [True, False])
def test_an_mp3_that_does_not_state_its_length_is_read_whole(large_frames_first):
    halves = [
        compressed(tone(2, 48_000), 48_000, "mp3", "libmp3lame", options=BARE_MP3, bit_rate=rate)
        for rate in (32_000, 256_000)
    ]
    samples, warnings = decode(b"".join(halves[::-1] if large_frames_first else halves))
    assert len(samples) / 16_000 == pytest.approx(4, abs=0.1)
    assert warnings == []


def test_a_lost_ogg_page_becomes_silence_of_its_length():
    data = bytearray(LONG["opus"]())
    data[len(data) // 2] ^= 1
    samples, warnings = decode(data)
    assert len(samples) / 16_000 == pytest.approx(10, abs=0.05)
    assert warnings


def test_damage_late_in_a_flac_loses_and_doubles_nothing_before_it():
    original = sweep(100)
    data = bytearray(plain(original, container="FLAC"))
    data[-len(data) // 10 : -len(data) // 10 + 500] = bytes(500)
    samples, warnings = decode(data)
    assert len(samples) / 16_000 == pytest.approx(100, abs=0.6)
    np.testing.assert_allclose(samples[: 80 * 16_000], original[: 80 * 16_000], atol=1e-4)
    assert warnings


def test_an_mp3_that_lost_its_middle_is_not_said_to_lack_its_end():
    data = LONG["mp3"]()
    _, warnings = decode(data[: len(data) // 3] + data[len(data) // 2 :])
    assert any("lost parts" in warning for warning in warnings)


@pytest.mark.parametrize("name", ["mp3", "flac", "webm", "wav"])
def test_a_file_cut_off_gives_its_start_and_warns(name):
    data = LONG[name]()
    samples, warnings = decode(data[: len(data) // 2])
    assert 4 < len(samples) / 16_000 < 7
    assert rms(samples[:60_000] - read_audio(data)[:60_000]) < 1e-4
    assert any("cut off" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("riff_size", "data_size"),
    [(None, 0), (0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (8036, 8000), (1036, 1000)],
)
def test_a_wav_whose_header_was_never_finished_is_read_whole(riff_size, data_size):
    data = bytearray(plain(sweep(2)))
    data[40:44] = struct.pack("<I", data_size)
    if riff_size is not None:
        data[4:8] = struct.pack("<I", riff_size)
    np.testing.assert_allclose(read_audio(data), sweep(2), atol=1e-4)


def test_a_tag_that_is_not_utf_8_is_no_fault():
    data = with_tracks((sweep(1), "abc"))
    assert b"Lavf" in data
    samples, warnings = decode(data.replace(b"Lavf", b"Caf\xe9"))
    assert (len(samples), warnings) == (16_000, [])


def test_a_tag_after_a_wav_is_not_heard():
    samples, warnings = decode(plain(sweep(1)) + b"ID3" + b"cover art" * 2000)
    assert (len(samples), warnings) == (16_000, [])


def test_a_flac_with_no_length_is_read_whole():
    samples, warnings = decode(compressed(sweep(3), 16_000, "flac", "flac", piped=True))
    np.testing.assert_allclose(samples, sweep(3), atol=1e-4)
    assert warnings == []


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_one_wild_sample_harms_nothing_else(value, rate):
    original = sweep(1, rate)
    original[5000] = value
    samples, warnings = decode(plain(original, rate, subtype="FLOAT"))
    assert rms(samples - sweep(1)) < 0.005
    assert "silenced" in warnings[0]


def test_an_array_is_repaired_in_a_copy():
    original = np.full(100, np.nan, np.float32)
    assert not read_audio(original).any()
    assert np.isnan(original).all()


@pytest.mark.parametrize("count", [0, 1, 160, 800])
@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_very_short_audio_is_no_error(count, rate):
    assert len(read_audio(plain(np.zeros((count, 2)), rate))) == round(count * 16_000 / rate)
    assert len(read_audio(np.zeros(count))) == count


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"These are my notes on the meeting.\n" * 99, "not audio"),
        (np.random.default_rng(1).bytes(100_000), "not audio"),
        (bytes(100_000), "not audio"),
        (b"RIFF\x24\0\0\0WAVEfmt ", "not audio"),
        (b"fLaC" + b"nonsense" * 99, "not audio"),
        (b"ID3\4\0\0\0\0\0\0" + b"nonsense" * 999, "not audio"),
        (b"\x89PNG\r\n\x1a\n" + bytes(999), "not audio"),
    ],
    ids=range(8),
)
def test_what_is_not_audio_is_called_so(data, cause, tmp_path, capfd):
    (path := tmp_path / "x.mp3").write_bytes(data)
    for source in (path, data):
        with pytest.raises(AudioError, match=cause):
            read_audio(source)
    assert capfd.readouterr().err == ""


def test_other_wrong_sources_name_their_cause(tmp_path):
    for source, cause in [
        (tmp_path / "missing.wav", "no such file"),
        (tmp_path, "folder"),
        ("a\0b", "character"),
        (video(), "no audio track"),
        (io.StringIO("text"), "open as text"),
        (None, "NoneType is not audio"),
        (np.zeros((2, 3, 4)), "shape"),
        (np.zeros((80, 300)), "shape"),
        (np.zeros(9, np.complex64), "complex64"),
    ]:
        with pytest.raises(AudioError, match=cause):
            read_audio(source)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.wav", "ffconcat version 1.0\nfile s.mp3\n"),
        ("x.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ns.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.mp3").write_bytes(mp3(tone(1, 44_100)))
    (tmp_path / name).write_text(text)
    for source in (name, text.encode(), "concat:s.mp3|s.mp3", "file:s.mp3"):
        with pytest.raises(AudioError, match=r"not audio|no such file"):
            read_audio(source)


def silent_hour(piped):
    return compressed(np.zeros(3600 * 2000, np.float32), 2000, "flac", "flac", piped=piped)


@pytest.mark.parametrize(
    "data",
    [lambda: silent_hour(False), lambda: silent_hour(True), lambda: plain(np.zeros(36_000), 1)],
    ids=["flac", "flac-with-no-length", "wav-at-1-hz"],
)
def test_hours_in_a_small_file_stop_at_the_limit(data):
    with open_audio(data(), AudioLimits(max_seconds=30)) as audio, pytest.raises(AudioTooLong, match="30 s"):
        list(audio)
    assert audio.seconds <= 30


def test_a_rate_too_low_for_speech_is_refused_without_a_limit():
    with pytest.raises(AudioError, match="1 Hz"):
        read_audio(plain(np.zeros(36_000), 1))


@pytest.mark.parametrize("piped", [False, True])
def test_an_hour_is_read_in_bounded_memory(piped):
    data = silent_hour(piped)
    tracemalloc.start()
    try:
        with open_audio(data) as audio:
            assert sum(len(block) for block in audio) == 3600 * 16_000
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_limits_are_inclusive_and_count_only_the_excerpt():
    data = plain(tone(2, 44_100), 44_100)
    assert len(read_audio(data, AudioLimits(2, len(data)))) == 32_000
    assert len(decode(Excerpt(data, 0.5, 1), limits=AudioLimits(1))[0]) == 16_000
    with pytest.raises(AudioTooLong):
        read_audio(tone(2), AudioLimits(1.99))


def test_the_byte_limit_holds_for_every_source(tmp_path):
    data = plain(tone(20))
    (path := tmp_path / "a.wav").write_bytes(data)
    pipe = Pipe(data)
    for source in (path, data, pipe):
        with pytest.raises(AudioTooLong, match="1,000 bytes"):
            read_audio(source, AudioLimits(max_bytes=1000))
    assert pipe.data.tell() < len(data)


@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_a_limit_must_be_positive(value):
    with pytest.raises(OptionError):
        AudioLimits(max_seconds=value)


@pytest.mark.parametrize("name", LONG)
def test_random_damage_gives_finite_audio_or_an_audio_error_and_leaks_nothing(name, tmp_path):
    random = np.random.default_rng(7)
    original = np.frombuffer(LONG[name](), np.uint8)
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    decoded = 0
    for trial in range(24):
        data = original.copy()
        reach = (60, 600, len(data))[trial % 3]
        data[random.integers(0, reach, 4) * random.choice([1, 1, -1])] = random.integers(0, 256, 4)
        (path := tmp_path / "damaged").write_bytes(data.tobytes())
        try:
            samples = read_audio(path if trial % 2 else data.tobytes(), AudioLimits(max_seconds=60))
        except AudioError:
            continue
        assert np.isfinite(samples).all()
        decoded += 1
    assert decoded
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208
