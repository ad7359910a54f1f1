from concurrent.futures import CancelledError

import pytest

from tachy.scheduler.clip_future import ClipFuture
from tachy_engines.backend import NO_TOKENS


def test_each_callback_runs_once_whenever_it_is_added_and_a_faulty_one_harms_no_other():
    future, seen = ClipFuture(), []
    future.add_done_callback(lambda _: 1 / 0)
    future.add_done_callback(seen.append)
    with pytest.raises(TimeoutError):
        future.result(0)
    assert future.set_running_or_notify_cancel() and not future.cancel() and not seen
    future.set_result(NO_TOKENS)
    future.add_done_callback(seen.append)
    assert seen == [future, future] and future.result() is NO_TOKENS and future.exception() is None


def test_only_a_queued_clip_can_be_cancelled():
    queued, refused, seen = ClipFuture(), ClipFuture(), []
    queued.add_done_callback(seen.append)
    assert queued.cancel() and queued.cancel() and not queued.set_running_or_notify_cancel()
    assert seen == [queued]
    with pytest.raises(CancelledError):
        queued.result()
    refused.set_exception(error := ValueError())
    assert not refused.cancel() and refused.exception() is error
