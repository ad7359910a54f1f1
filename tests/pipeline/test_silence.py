"""What is kept from the model, and what never is."""

import numpy as np
import pytest

from support.tones import RATE, speak
from tachy.audio import read_audio, sample_clip_path
from tachy.audio.levels import frame_powers
from tachy.audio.silence import FAINT_POWER, mean_square, power_if_loud


def noise(decibels, seconds=4, colour=0):
    spectrum = np.fft.rfft(np.random.default_rng(1).standard_normal(round(seconds * RATE)))
    samples = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** (colour / 2))
    return (samples / samples.std() * 10 ** (decibels / 20)).astype(np.float32)


def zeros(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


NOTHING = {
    **{f"{count} samples": noise(-20)[:count] for count in (0, 1, 160, 800)},
    "zeros": zeros(4),
    "an offset": zeros(4) + 0.1,
    "white noise": noise(-60),
    "a moment of noise": noise(-60, 0.3),
    "pink noise": noise(-60, colour=1),
    "brown noise": noise(-60, colour=2),
    "hum": (np.sin(np.arange(4 * RATE) * 2 * np.pi * 60 / RATE) / 1000).astype(np.float32),
    "noise among zeros": np.concatenate([zeros(1), noise(-60), zeros(1), noise(-60), zeros(0.1)]),
    "a minute of noise": noise(-60, 60),
}


@pytest.mark.parametrize("name", NOTHING)
def test_silence_gives_empty_text_without_the_model(recognizer, backend, name):
    transcript = recognizer.transcribe(NOTHING[name])
    assert (transcript.text, transcript.words, transcript.segments) == ("", [], [])
    assert transcript.duration == len(NOTHING[name]) / RATE
    assert not backend.clips


@pytest.mark.parametrize("decibels", [-50, -60, -80])
@pytest.mark.parametrize("noise_below", [0, 20])
def test_quiet_speech_reaches_the_model(recognizer, backend, decibels, noise_below):
    speech = read_audio(sample_clip_path())[: 3 * RATE]
    quiet = speech / speech.std() * np.float32(10 ** (decibels / 20)) + noise(decibels - noise_below, 3)
    recognizer.transcribe(quiet, second_hearings=False)
    assert len(backend.clips) == 1
    recognizer.transcribe(quiet)
    assert len(backend.clips) > 2, "it got no words, so it is heard again"


def test_a_clip_goes_to_the_model_as_it_is(recognizer, backend):
    samples = np.concatenate([zeros(0.1), speak(9).samples, zeros(0.1)])
    recognizer.transcribe(samples)
    list(recognizer.transcribe_many([samples]))
    assert [clip.samples is samples for clip in backend.clips] == [True, True]


def test_long_runs_of_zeros_at_the_ends_are_dropped_but_keep_their_time(recognizer, backend):
    speech = speak(2)
    transcript = recognizer.transcribe(np.concatenate([zeros(1.5), speech.samples, zeros(0.4)]))
    np.testing.assert_array_equal(backend.clips[0].samples, speech.samples)
    assert [word.start for word in transcript.words] == pytest.approx(
        [1.5 + start for start in speech.starts]
    )
    assert transcript.duration == pytest.approx(1.9 + len(speech.samples) / RATE)


@pytest.mark.parametrize("seconds", [0.005, 0.019, 3])
def test_a_faint_piece_is_never_taken_for_loud_by_its_frames(seconds):
    for decibels in np.arange(-47, -43, 0.25):
        samples = np.concatenate([noise(decibels, seconds), zeros(0.009)])
        assert mean_square(samples) >= FAINT_POWER or power_if_loud(frame_powers(samples)) is None
    assert power_if_loud(frame_powers(noise(-30))) == pytest.approx(1e-3, rel=0.01)
