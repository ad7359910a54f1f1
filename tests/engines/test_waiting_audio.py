"""Audio comes out of a slot as it went in, however it was cut and however far ahead it was sent."""

import numpy as np
import pytest

from support.tiny_models import tiny_model
from tachy.scheduler.waiting_audio import WaitingAudio
from tachy_engines.live_layout import LiveLayout

SLOTS = 3


@pytest.fixture(scope="module")
def layout():
    return LiveLayout.of(tiny_model("cache-aware").config, SLOTS)


def at_an_odd_address(samples):
    return np.frombuffer(b"\0" + samples.tobytes(), np.float32, offset=1)


def strided(samples):
    return np.repeat(samples, 2)[::2]


@pytest.mark.parametrize("seed", range(5))
def test_chunks_are_the_messages_end_to_end(layout, seed):
    random, audio = np.random.default_rng(seed), WaitingAudio(layout, SLOTS)
    size, lead = layout.chunk_samples, layout.lead_samples
    sent, taken, compared = {}, {}, 0
    for turn in range(600):
        slot = int(random.integers(SLOTS))
        if slot not in sent or turn % 97 == 0:
            audio.drop(slot)
            audio.start(slot)
            sent[slot], taken[slot] = np.zeros(lead, np.float32), 0
        count = random.choice([1, 333, size - 1, size, size + 1, 5 * size], p=[0.2, 0.3, 0.1, 0.2, 0.1, 0.1])
        message = random.uniform(-1, 1, count).astype(np.float32)
        sent[slot] = np.concatenate([sent[slot], message])
        form = random.choice([np.asarray, at_an_odd_address, strided])
        assert audio.write(slot, form(message)) == (len(sent[slot]) >= size)

        ready = [one for one in sent if len(sent[one]) >= size and random.random() < 0.5]
        for one, samples, number, heard, more in zip(ready, *audio.take(np.int64(ready)), strict=True):
            assert np.array_equal(samples, sent[one][:size])
            assert (number, heard) == (taken[one], taken[one] * size + len(sent[one]) - lead)
            sent[one], taken[one], compared = sent[one][size:], taken[one] + 1, compared + 1
            assert more == (len(sent[one]) >= size)
    assert compared > 300


def test_a_streams_end_is_padded_with_silence_and_not_with_older_audio(layout):
    audio, size = WaitingAudio(layout, SLOTS), layout.chunk_samples
    audio.start(1)
    audio.write(1, np.ones(2 * size - layout.lead_samples + 7, np.float32))
    sums = [audio.take(np.int64([1]))[0].sum() for _ in range(4)]
    assert sums == [size - layout.lead_samples, size, 7, 0]


def test_a_bad_sample_becomes_silence_and_leaves_the_rest_alone(layout):
    audio, size = WaitingAudio(layout, SLOTS), layout.chunk_samples
    good = np.full(size, 0.5, np.float32)
    bad = np.concatenate([np.float32([np.nan, -np.inf, 1e9]), good[3:]])
    for slot, message in enumerate([good, bad]):
        audio.start(slot)
        audio.write(slot, message)
    samples = audio.take(np.int64([0, 1]))[0][:, layout.lead_samples :]
    assert (samples[0] == 0.5).all()
    assert samples[1].tolist() == [0] * 3 + [0.5] * (samples.shape[1] - 3)
