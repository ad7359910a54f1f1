"""Ordinary recordings, however they are stored and handed over."""

import gzip
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.recordings import Pipe, compressed, pitch, plain, rms, sweep, tone, video
from tachy.audio import AudioError, Excerpt, open_audio, read_audio, sample_clip_path

CODECS = {
    "wav": lambda samples: plain(samples, 48_000),
    "flac": lambda samples: plain(samples, 48_000, "FLAC"),
    "piped-flac": lambda samples: compressed(samples, 48_000, "flac", "flac", piped=True),
    "mp3": lambda samples: compressed(samples, 48_000, "mp3", "libmp3lame"),
    "m4a": lambda samples: compressed(samples, 48_000, "mp4", "aac"),
    "opus": lambda samples: compressed(samples, 48_000, "ogg", "libopus"),
    "webm": lambda samples: compressed(samples, 48_000, "webm", "libopus", piped=True),
}


def test_public_files_decode_to_their_lengths(shared):
    folder = shared / "audio-formats"
    cases = [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]
    assert len(cases) >= 45
    for case in cases:
        path = folder / case["file"]
        with open_audio(path, separate=True) as audio:
            assert {len(block) for block in audio} == {case["channels"]}, case
        assert audio.seconds == pytest.approx(case["seconds"], abs=0.05), case
        assert not audio.warnings or "cut-off" in path.name, case
        samples = read_audio(path)
        assert len(samples) == audio.samples, case
        np.testing.assert_array_equal(read_audio(Pipe(path.read_bytes())), samples)


def test_the_sample_clip_holds_about_five_seconds_of_sound():
    samples = read_audio(sample_clip_path())
    assert 4 < len(samples) / 16_000 < 6
    assert rms(samples) > 0.03


@pytest.mark.parametrize(
    "form",
    [
        {"subtype": "PCM_U8"},
        {"subtype": "PCM_24"},
        {"subtype": "DOUBLE"},
        {"subtype": "ULAW"},
        {"endian": "BIG"},  # RIFX, which FFmpeg turns into noise.
        {"container": "W64"},
        {"container": "AIFF"},
        {"container": "NIST"},
        {"container": "FLAC", "subtype": "PCM_24"},
    ],
    ids=str,
)
def test_uncompressed_samples_keep_their_values(form):
    np.testing.assert_allclose(read_audio(plain(sweep(1), **form)), sweep(1), atol=0.01)


@pytest.mark.parametrize("rate", [8_000, 11_025, 44_100, 192_000])
def test_resampling_keeps_length_level_and_time(rate):
    samples = read_audio(plain(sweep(2, rate), rate))
    assert len(samples) == 32_000
    assert rms(samples - sweep(2)) < 0.002


def test_resampling_drops_what_16_khz_cannot_hold():
    assert rms(read_audio(plain(tone(1, 48_000, hertz=12_000), 48_000))) < 0.002


def test_blocks_join_without_a_seam():
    with open_audio(plain(np.stack([tone(130, 8_000)] * 2, 1), 8_000)) as audio:
        blocks = list(audio)
    assert len(blocks) > 2
    assert np.abs(np.concatenate(blocks) - tone(130))[200:-200].max() < 0.001


def test_every_kind_of_source_gives_the_same_samples(tmp_path):
    data = CODECS["m4a"](sweep(8, 48_000))  # Its index is at the end, past FFmpeg's buffer.
    assert data.index(b"moov") > 1 << 15
    path = tmp_path / "concat:wrong name.mp3"
    path.write_bytes(data)
    (tmp_path / "prefixed").write_bytes(b"skip" + data)
    (tmp_path / "zipped").write_bytes(gzip.compress(data))
    os.mkfifo(fifo := tmp_path / "fifo")
    threading.Thread(target=fifo.write_bytes, args=[data], daemon=True).start()
    expected = read_audio(path)
    assert len(expected) / 16_000 == pytest.approx(8, abs=0.05)
    with (
        path.open("rb") as opened,
        (tmp_path / "prefixed").open("rb") as advanced,
        gzip.open(tmp_path / "zipped") as zipped,
        tempfile.TemporaryFile() as unflushed,
    ):
        advanced.read(4)
        unflushed.write(data)
        unflushed.seek(0)
        sources = [str(path), fifo, data, bytearray(data), memoryview(data), io.BytesIO(data), Pipe(data)]
        for source in [*sources, opened, advanced, zipped, unflushed]:
            np.testing.assert_array_equal(read_audio(source), expected)
        assert not opened.closed


def test_a_large_pipe_is_spooled_to_disk():
    samples = np.resize(sweep(1), 5_000_000)
    np.testing.assert_array_equal(read_audio(Pipe(plain(samples, subtype="FLOAT"))), samples)


def test_threads_do_not_mix_their_files_up():
    files = [plain(tone(0.5, hertz=100 * index), container="FLAC") for index in range(1, 33)] * 4
    with ThreadPoolExecutor(8) as pool:
        assert [pitch(samples) for samples in pool.map(read_audio, files)] == [*range(100, 3300, 100)] * 4


def test_common_clips_are_decoded_without_pyav(tmp_path):
    clips = [CODECS[codec](sweep(1, 48_000)) for codec in ("wav", "flac", "mp3", "opus")]
    clips += [compressed(sweep(1, rate), rate, "mp3", "libmp3lame") for rate in (8_000, 22_050, 44_100)]
    clips += [
        plain(sweep(1), 16_000, "MP3", "MPEG_LAYER_III", bitrate_mode="VARIABLE", compression_level=0.5)
    ]
    for index, clip in enumerate(clips):
        (tmp_path / str(index)).write_bytes(clip)
    code = (
        "import sys, tachy.audio as audio\n"
        "assert {len(audio.read_audio(path)) for path in sys.argv[1:]} == {16_000}\n"
        "assert 'av' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code, *tmp_path.iterdir()]).returncode == 0


@pytest.mark.parametrize("codec", ["wav", "m4a"])
@pytest.mark.parametrize("polarity", [1, -1])
def test_stereo_keeps_its_level_in_either_polarity(codec, polarity):
    left = sweep(2, 48_000)
    samples = read_audio(CODECS[codec](np.stack([left, polarity * left], 1)))
    assert rms(samples[:32_000] - sweep(2)) < 0.02


def test_polarity_may_change_within_a_recording():
    right = np.concatenate([tone(3), -tone(3)])
    assert rms(read_audio(plain(np.stack([tone(6), right], 1)))[-32_000:] - tone(2)) < 0.001


def test_two_speakers_are_averaged_or_kept_apart():
    pair = np.stack([tone(1, 8_000, 300), tone(1, 8_000, 700)], 1)
    assert rms(read_audio(plain(pair, 8_000)) - (tone(1, hertz=300) + tone(1, hertz=700)) / 2) < 0.002
    with open_audio(plain(pair, 8_000), separate=True) as audio:
        assert [pitch(channel) for channel in np.concatenate(list(audio), axis=1)] == [300, 700]


def test_surround_sound_with_eight_planes():
    planes = np.zeros((48_000, 8), np.float32)
    planes[:, 2] = tone(1, 48_000)
    assert pitch(read_audio(compressed(planes, 48_000, "mp4", "aac", layout="7.1"))) == pytest.approx(
        440, abs=2
    )


@pytest.mark.parametrize("codec", CODECS)
def test_an_excerpt_is_that_part_of_the_whole(codec, tmp_path):
    (path := tmp_path / "long").write_bytes(CODECS[codec](sweep(9, 48_000)))
    whole = read_audio(path)
    for offset, duration in [(0, 1.5), (0.25, 1), (6.5, 1.25), (7, None), (8, 100)]:
        part = read_audio(Excerpt(path, offset, duration))
        expected = whole[round(offset * 16_000) :][: duration and round(duration * 16_000)]
        if codec == "webm":  # Its clock counts milliseconds.
            assert len(part) == pytest.approx(len(expected), abs=16)
            assert pitch(part[:8000]) == pytest.approx(pitch(expected[:8000]), abs=30)
        else:
            assert len(part) == len(expected)
            assert rms(part - expected) < 0.01
    with pytest.raises(AudioError, match="ends before the offset"):
        read_audio(Excerpt(path, 20, 1))


@pytest.mark.parametrize("times", [(-1, None), (float("nan"), None), (0, -1), (float("inf"), 1)])
def test_impossible_excerpts_are_refused(times):
    with pytest.raises(AudioError, match="Use seconds"):
        open_audio(Excerpt(sample_clip_path(), *times))


def test_sound_that_starts_after_the_picture_keeps_its_time():
    samples = read_audio(video(tone(1), sound_starts=0.75))
    np.testing.assert_allclose(samples, np.concatenate([np.zeros(12_000), tone(1)]), atol=1e-4)


def test_a_pause_in_the_timestamps_keeps_later_words_in_time():
    with open_audio(compressed(tone(2, 48_000), 48_000, "webm", "libopus", pause=(1, 3))) as audio:
        samples = np.concatenate(list(audio))
    assert audio.seconds == pytest.approx(5, abs=0.02)
    assert rms(samples[20_000:60_000]) < 1e-4 < 0.1 < rms(samples[66_000:])
    assert "gaps" in audio.warnings[0]


def test_a_float32_array_is_not_copied():
    samples = sweep(70)
    with open_audio(samples) as audio:
        assert all(np.shares_memory(block, samples) for block in audio)
    assert audio.seconds == 70


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: (x * 2**15).astype(np.int16),
        lambda x: (x * 2**15).astype(np.int64),
        lambda x: (x * 2**31).astype(np.int32),
        lambda x: (x * 128 + 128.5).astype(np.uint8),
        lambda x: x * 2**15,
        lambda x: x[None],
        lambda x: np.stack([x, x], 0),
        lambda x: np.stack([x, x], 1),
        lambda x: np.repeat(x, 2)[::2],
    ],
)
def test_arrays_of_any_type_and_layout(convert):
    samples = read_audio(convert(sweep(1)))
    assert samples.dtype == np.float32 and samples.flags.c_contiguous
    np.testing.assert_allclose(samples, sweep(1), atol=0.005)
