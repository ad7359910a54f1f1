"""A cache-aware stream gives the tokens of its whole clip, whatever goes on around it."""

import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from support.naive_greedy import assert_same, naive_greedy, random_phrase_graph, with_random_script
from support.tiny_models import LONGEST, OPTIONS, babble, opened, tiny_model
from tachy.scheduler import Scheduler, SlotsFull
from tachy_engines.backend import NO_TOKENS, Clip, Tokens
from tachy_engines.chunk_size import with_chunk_size
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.devices import open_backend, resolve_devices
from tachy_engines.errors import OptionError


@pytest.fixture(scope="module", params=[240, 80])
def model(request):
    return with_chunk_size(tiny_model("cache-aware"), request.param)


@pytest.fixture(scope="module")
def scheduler(model, device):
    options = replace(OPTIONS, batch_seconds=3)
    with closing(Scheduler([lambda: open_backend(model, resolve_devices(device)[0], options)])) as scheduler:
        yield scheduler


def ignore(*result):
    pass


class Speaker:
    def __init__(self, scheduler, clip):
        self.clip, self.sent, self.parts, self.finished = clip, 0, [NO_TOKENS], threading.Event()
        self.slot = scheduler.open_slot(clip.phrases, clip.prompt, self.hear)

    def hear(self, tokens, frames_done, finished):
        self.parts += [tokens] if tokens else []
        self.frames_done = frames_done
        if finished:
            self.finished.set()

    def send(self, count):
        self.slot.feed(self.clip.samples[self.sent : self.sent + count])
        self.sent += count
        return self.sent >= len(self.clip.samples)

    def finish(self):
        self.slot.finish()
        assert self.finished.wait(30)
        self.slot.release()
        return Tokens(*map(np.concatenate, zip(*self.parts, strict=True)))


def test_a_stream_equals_its_clip_however_it_is_cut_and_whoever_shares_or_had_the_slot(model, scheduler):
    random = np.random.default_rng(1)
    encoder = CpuEncoder(model, OPTIONS)
    blank = model.config.head.blank
    graphs = [None, with_random_script(random, blank, random_phrase_graph(random, blank))]
    edges = [0, 1, 159, 160, 199, 200, 201, 1279, 1280, 1480, 3840, 12_799, 12_800, 12_960, LONGEST]
    lengths = random.permutation([*edges, *random.integers(2000, LONGEST, 15)])
    waiting = [Clip(babble(random, n), graphs[random.integers(2)], int(random.integers(4))) for n in lengths]
    speakers, token_count = [], 0
    while waiting or speakers:
        if waiting and len(speakers) < OPTIONS.max_streams:
            speakers.append(Speaker(scheduler, waiting.pop()))
        speaker = speakers[random.integers(len(speakers))]
        if speaker.send(random.choice([1, 333, 1280, 5000])):
            speakers.remove(speaker)
            (encoded,) = encoder.encode([speaker.clip])
            expected = naive_greedy(model, encoded, speaker.clip.phrases)
            assert_same(speaker.finish(), expected)
            assert_same(scheduler.submit(speaker.clip).result(), expected)
            assert speaker.frames_done == len(encoded)
            token_count += len(expected)
    assert token_count > 100


def test_a_stream_that_vanishes_leaves_nothing_in_its_slot(scheduler):
    random = np.random.default_rng(2)
    clip = Clip(babble(random, 20_000))
    gone = Speaker(scheduler, Clip(babble(random, LONGEST) * 3))
    gone.send(LONGEST)
    scheduler.submit(clip).result()
    gone.slot.release()
    heir = Speaker(scheduler, clip)
    assert heir.slot.index == gone.slot.index
    heir.send(LONGEST)
    assert heir.finish().ids.tolist() == scheduler.submit(clip).result().ids.tolist() != []


def test_a_full_replica_refuses_until_a_slot_is_free(scheduler):
    slots = [scheduler.open_slot(None, 0, ignore) for _ in range(OPTIONS.max_streams)]
    with pytest.raises(SlotsFull, match="max_streams"):
        scheduler.open_slot(None, 0, ignore)
    slots.pop().release()
    slots.append(scheduler.open_slot(None, 0, ignore))
    for slot in slots:
        slot.release()


def test_positions_stay_small_after_years_of_audio(scheduler):
    layout = scheduler.live
    early, late = 1200, 1200 + 6 * 10**8
    first, second = (
        layout.place(np.array([number]), np.array([(number + 1) * layout.chunk_samples]))
        for number in (early, late)
    )
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_a_chunk_size_that_the_model_lacks_is_refused():
    with pytest.raises(OptionError, match="one of 80, 240"):
        with_chunk_size(tiny_model("cache-aware"), 160)
    with pytest.raises(OptionError, match=r"hop between its live windows\. Use 80 to 4800"):
        with_chunk_size(tiny_model("rnnt"), 20)


def test_the_chunk_size_is_the_hop_of_a_model_with_no_cache(device):
    with opened(tiny_model("rnnt"), device, chunk_ms=500) as backend:
        assert backend.hop_seconds == 0.5
