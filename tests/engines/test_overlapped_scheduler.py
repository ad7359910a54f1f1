"""The scheduler over a back end that, like a GPU's, has three steps under way at once."""

import threading
from collections import deque
from contextlib import closing

import numpy as np
import pytest

from support.servers import wait_until
from support.tones import RATE, BeepBackend, beeps
from tachy.scheduler import Priority, Scheduler
from tachy.scheduler.replica import LIVE_STEPS_IN_A_ROW
from tachy_engines.backend import Clip


class SlowStep:
    """Time passes as the scheduler looks: the encoder is free after two looks, and it is done after five."""

    def __init__(self, backend, results):
        self._backend, self._results, self._looks = backend, results, 0

    def encoded(self):
        self._looks += 1
        return self._looks > 2

    def done(self):
        self._looks += 1
        return self._looks > 5 and self._backend.may_finish.is_set()

    def result(self):
        assert self._backend.under_way.popleft() is self
        return self._results


class Overlapped(BeepBackend):
    depth, live_rows, packing = 3, 4, None

    def __init__(self, cached):
        super().__init__(cached)
        self.under_way, self.most_at_once, self.kinds = deque(), 0, []
        self.may_finish = threading.Event()

    def step(self, clips):
        return self._start("file" if len(clips[0].samples) > 2 * RATE else "live", super().step(clips))

    def step_live(self, chunks):
        return self._start("live", super().step_live(chunks))

    def _start(self, kind, step):
        self.kinds.append(kind)
        self.under_way.append(SlowStep(self, step.result()))
        self.most_at_once = max(self.most_at_once, len(self.under_way))
        return self.under_way[-1]


def test_steps_overlap_to_the_depth_and_each_clip_gets_its_own_tokens():
    backend, words = Overlapped(cached=False), ["Alpha", "bravo,", "charlie"]
    with closing(Scheduler([lambda: backend])) as scheduler:
        futures = [scheduler.submit(Clip(beeps(words[n % 3], 2 + n % 5))) for n in range(60)]
        wait_until(lambda: len(backend.under_way) == 3)
        backend.may_finish.set()
        assert [future.result(30).ids.tolist() for future in futures] == [[n % 3] for n in range(60)]
    assert backend.most_at_once == 3


@pytest.mark.parametrize("cached", [False, True], ids=["windows", "chunks"])
def test_files_get_their_turn_while_every_live_batch_is_full(cached):
    backend, second = Overlapped(cached), np.zeros(RATE, np.float32)
    with closing(Scheduler([lambda: backend])) as scheduler:
        for _ in range(4 * backend.live_rows):
            if cached:
                scheduler.open_slot(None, 0, lambda *_: None).feed(np.tile(second, 4))
            else:
                for _ in range(40):
                    scheduler.submit(Clip(second), Priority.LIVE)
        wait_until(lambda: len(backend.under_way) == 3)
        files = [scheduler.submit(Clip(beeps("golf", 7)), Priority.SHORT) for _ in range(3)]
        backend.may_finish.set()
        for future in files:
            future.result(30)
        wait_until(lambda: backend.kinds.count("live") >= 70)
    turns = [place for place, kind in enumerate(backend.kinds) if kind == "file"]
    assert len(turns) == 3 and turns[0] <= LIVE_STEPS_IN_A_ROW
    assert set(np.diff(turns)) == {LIVE_STEPS_IN_A_ROW + 1}
