"""Batching, priorities and failures, over a back end whose answer is each clip's length."""

import threading
from concurrent.futures import Future
from contextlib import closing

import numpy as np
import pytest

from tachy.scheduler import Priority, Scheduler
from tachy.scheduler.clip_queue import ClipQueue
from tachy_engines.backend import BatchShape, Clip
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.errors import DeviceError, ModelError, TachyError
from tachy_engines.phrase_graph import ARC, MAX_GRAPH_BYTES, NODE, PhraseGraph

SHAPES = [BatchShape(8, 100), BatchShape(4, 200), BatchShape(2, 400)]
FATAL, OVERFLOWS = 13, 14


def clip(length, phrases=None):
    return Clip(np.zeros(length, np.float32), phrases)


class Lengths:
    device, depth, live, live_rows, shapes = "cpu", 1, None, 0, SHAPES
    packing = None
    uses_host_cores = True
    hop_seconds = 1.0

    def __init__(self):
        self.batches, self.entered, self.go_on = [], threading.Event(), threading.Event()

    def step(self, clips):
        self.entered.set()
        assert self.go_on.wait(30)
        lengths = [len(clip.samples) for clip in clips]
        self.batches.append(lengths)
        if FATAL in lengths:
            raise RuntimeError("illegal address")
        return FinishedStep([ModelError("overflow") if n == OVERFLOWS else n for n in lengths])

    def close(self):
        pass


@pytest.fixture
def busy():
    """A scheduler whose device is held inside its first step."""
    backend = Lengths()
    with closing(Scheduler([lambda: backend])) as scheduler:
        scheduler.submit(clip(1))
        assert backend.entered.wait(30)
        yield scheduler, backend
        backend.go_on.set()


def test_clips_that_wait_together_share_a_batch_urgent_ones_first(busy):
    scheduler, backend = busy
    futures = [scheduler.submit(clip(n)) for n in (50, 51, 52)]
    futures += [scheduler.submit(clip(n), Priority.SHORT) for n in (60, 61)]
    assert futures.pop(1).cancel()
    backend.go_on.set()
    assert [future.result(30) for future in futures] == [50, 52, 60, 61]
    assert backend.batches == [[1], [60, 61], [50, 52]]


def test_one_rows_failure_harms_no_other(busy):
    scheduler, backend = busy
    bad, good = scheduler.submit(clip(OVERFLOWS)), scheduler.submit(clip(20))
    backend.go_on.set()
    assert isinstance(bad.exception(30), ModelError) and good.result(30) == 20


def test_after_a_device_failure_everyone_is_answered(busy):
    scheduler, backend = busy
    futures = [scheduler.submit(clip(FATAL), Priority.SHORT), scheduler.submit(clip(300))]
    backend.go_on.set()
    assert all(isinstance(future.exception(30), DeviceError) for future in futures)
    assert "illegal address" in str(scheduler.submit(clip(5)).exception(0))


def test_a_closed_scheduler_refuses_work():
    scheduler = Scheduler([Lengths])
    scheduler.close()
    assert isinstance(scheduler.submit(clip(5)).exception(0), TachyError)


def test_every_clip_leaves_once_in_a_batch_that_fits():
    random = np.random.default_rng(0)
    queue, taken = ClipQueue(SHAPES, patience=3), []
    for number in range(500):
        queue.add(clip(random.integers(401)), Future(), number)
        while (random.random() < 0.2 or number == 499) and (batch := queue.take()):
            lengths = [len(request.clip.samples) for request in batch.requests]
            assert any(len(lengths) <= rows and max(lengths) <= samples for rows, samples in SHAPES)
            taken += [request.queued_at for request in batch.requests]
    assert sorted(taken) == list(range(500)) and queue.samples == 0


def test_a_clip_of_a_rare_length_is_not_passed_over_for_ever():
    queue = ClipQueue([BatchShape(8, 100), BatchShape(8, 800)], patience=3)
    queue.add(clip(800), Future(), 0)
    firsts = []
    for _ in range(4):
        for _ in range(8):
            queue.add(clip(100), Future(), 1)
        firsts.append(len(queue.take().requests[0].clip.samples))
    assert firsts == [100, 100, 100, 800]


def test_phrase_graphs_that_do_not_fit_together_go_in_turn():
    arcs = np.zeros(MAX_GRAPH_BYTES * 2 // 3 // ARC.itemsize, ARC)
    first, second = (PhraseGraph(np.zeros(1, NODE), arcs) for _ in range(2))
    queue = ClipQueue(SHAPES, patience=3)
    for graph in (first, first, second):
        queue.add(clip(50, graph), Future(), 0)
    assert [len(queue.take().requests) for _ in range(2)] == [2, 1]
