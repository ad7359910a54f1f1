"""Packed batches: which clips go together, and the tables that say where they lie."""

import numpy as np
import pytest

from support.tiny_models import CACHE_AWARE, CONFORMER
from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.clip_queue import PackedQueue
from tachy_engines.backend import BatchShape, Clip, Packing
from tachy_engines.cuda import gather
from tachy_engines.cuda.packing import MAX_CLIPS, PackedLayout, batch_sizes, engine_slices


@pytest.mark.parametrize("most", [1, 128, 505, 5000, 16_896, 59_136])
def test_the_engines_runs_cover_every_size_of_batch(most):
    sizes = batch_sizes(most)
    assert most <= sizes[-1] < most + 128
    for size in sizes:
        covered = [frame for first, count in engine_slices(size) for frame in range(first, first + count)]
        assert covered == list(range(size))


@pytest.mark.parametrize("config", [CONFORMER, CACHE_AWARE])
@pytest.mark.parametrize("longest", [200, 1500, 30_000, 400_000])
def test_whatever_the_queue_gives_is_packed_with_each_frame_in_one_tile(config, longest):
    random, layout = np.random.default_rng(longest), PackedLayout(config, 1000)
    host = {name: np.full(shape, 7, dtype) for name, (dtype, shape) in layout.fields().items()}
    shapes = [BatchShape(MAX_CLIPS, 2560), BatchShape(10, 128_000), BatchShape(3, 400_000)]
    queue = PackedQueue(shapes, Packing(layout.sizes, config.frames))
    for order, length in enumerate(random.integers(0, longest, min(1200, 10**7 // longest))):
        queue.add(Clip(np.full(length, order, np.float32), prompt=order), ClipFuture(), order)
    while batch := queue.take():
        clips = [request.clip for request in batch.requests]
        size, places, _ = layout.pack(clips, host)
        tiles = host["tiles"][: layout.room(size)["tiles"]].tolist()
        tiled = [first + n for first, count, start, _ in tiles for n in range(start, min(start + 64, count))]
        assert sorted(tiled) == np.flatnonzero(host["owners"][:size] >= 0).tolist()
        assert len(clips) <= layout.room(size)["clips"]
        for row, clip in enumerate(clips):
            first_sample, samples, first_frame, frames = host["clips"][row]
            assert np.array_equal(host["samples"][first_sample:][:samples], clip.samples)
            assert (first_frame, frames) == (places[row], config.frames(samples))
            assert (host["owners"][first_frame:][:frames] == row).all()
            assert (host["prompts"][first_frame:][:frames] == clip.prompt).all()
    assert (queue.count, queue.samples) == (0, 0)


@pytest.mark.parametrize("forbidden", [False, True])
def test_clips_are_gathered_whatever_their_form(forbidden, monkeypatch):
    if forbidden:
        monkeypatch.setattr(gather, "_copy_within", lambda *_: -1)
    whole = np.arange(5000, dtype=np.float32)
    parts = [whole[3:4000], whole[:0], whole[::-2], np.float64(whole[:9])]
    out = np.full(sum(map(len, parts)) + 1, -1, np.float32)
    gather.gather(parts, out[:-1])
    assert np.array_equal(out, np.concatenate([*parts, [-1]]))


def queued(lengths):
    shapes = [BatchShape(10, 10), BatchShape(5, 20), BatchShape(2, 50)]
    queue = PackedQueue(shapes, Packing([10, 40, 100], lambda samples: samples))
    for order, length in enumerate(lengths):
        queue.add(Clip(np.zeros(length, np.float32)), ClipFuture(), order)
    return queue


def lengths_of(batch):
    return [len(request.clip.samples) for request in batch.requests]


def test_the_oldest_clip_goes_first_with_those_nearest_in_length():
    queue = queued([20, 50, 10, 19, 45, 18, 9, 17, 16])
    assert lengths_of(queue.take()) == [20, 19, 18, 17, 16, 10]
    assert lengths_of(queue.take()) == [50, 45]
    assert queue.take(only_full=True) is None
    assert lengths_of(queue.take()) == [9]


def test_while_the_encoder_is_busy_a_batch_is_cut_to_a_size_that_it_fills():
    queue = queued([20, 20, 19])
    assert lengths_of(queue.take(only_full=True)) == [20, 20]
    assert queue.take(only_full=True) is None


def test_a_small_share_still_takes_one_long_clip():
    assert lengths_of(queued([50, 10]).take(most_samples=12)) == [50]
