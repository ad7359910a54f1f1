"""An MP3 that is decoded in sections gives what one decoder gives from its start to its end."""

import numpy as np
import pytest

from support.recordings import compressed, sweep
from tachy.audio import AudioError, AudioLimits, intact, long_mp3, open_audio
from tachy.audio.signatures import id3_size


@pytest.fixture(autouse=True)
def short_sections(monkeypatch):
    monkeypatch.setattr(long_mp3, "MIN_BYTES", 0)
    monkeypatch.setattr(long_mp3, "SECTION_SECONDS", 2)


def mp3(rate, channels, header=True, seconds=9, **settings):
    hiss = np.random.default_rng(0).normal(0, 0.02, (seconds * rate, channels))
    samples = np.float32(sweep(seconds, rate)[:, None] + hiss) * np.float32([1, -0.8][:channels])
    options = {"write_xing": str(int(header))}
    return compressed(samples, rate, "mp3", "libmp3lame", options=options, **settings)


def blocks(data, **options):
    with open_audio(data, **options) as audio:
        return list(audio), audio.warnings


@pytest.mark.parametrize(
    ("rate", "channels", "header", "separate", "bit_rate"),
    [
        (44_100, 2, True, False, 128_000),
        (48_000, 2, False, True, 320_000),
        (24_000, 2, True, False, 8_000),
        (16_000, 1, False, False, 32_000),
        (8_000, 1, True, True, 8_000),
    ],
)
def test_sections_equal_one_pass(rate, channels, header, separate, bit_rate, monkeypatch, capfd):
    data = mp3(rate, channels, header, bit_rate=bit_rate) + b"TAG".ljust(128)
    sections, warnings = blocks(data, separate=separate)
    assert (len(sections), warnings, capfd.readouterr().err) == (5, [], "")
    monkeypatch.setattr(long_mp3, "MIN_BYTES", len(data) + 1)
    monkeypatch.setattr(intact, "MAX_BYTES", 0)
    whole = np.concatenate(blocks(data, separate=separate)[0], -1)
    np.testing.assert_allclose(np.concatenate(sections, -1), whole, atol=1e-4)


def test_frames_of_changing_size_are_all_read():
    parts = [mp3(44_100, 1, False, 3, bit_rate=rate) for rate in (320_000, 32_000, 320_000, 32_000)]
    sections, _ = blocks(b"".join(part[id3_size(part) :] for part in parts))
    assert len(sections) == 7 and sum(map(len, sections)) / 16_000 == pytest.approx(12.2, abs=0.1)


def test_a_damaged_one_is_left_to_the_decoder_that_warns():
    data = mp3(44_100, 1)
    sections, warnings = blocks(data[:20_000] + bytes(5000) + data[25_000:])
    assert warnings and sum(map(len, sections)) > 7 * 16_000


def test_one_past_the_limit_is_refused():
    with pytest.raises(AudioError, match="limit"):
        blocks(mp3(16_000, 1), limits=AudioLimits(max_seconds=5))


def test_readers_that_stop_early_leave_their_room_to_others(monkeypatch):
    room = type(long_mp3._ROOM_AHEAD)(2)
    monkeypatch.setattr(long_mp3, "_ROOM_AHEAD", room)
    data = mp3(16_000, 1)
    with open_audio(data) as audio:
        for _ in zip(range(2), audio, strict=False):
            pass
        assert room.acquire(blocking=False) and not room.acquire(blocking=False)
        assert len(blocks(data)[0]) == 5  # With no room at all, another file is still read.
    assert room.acquire(blocking=False)
