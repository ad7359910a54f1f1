"""A scheduler behind its proxies, all in this process."""

import gc
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import numpy as np
import pytest

from support.reference_text import decode
from support.servers import wait_until
from support.tiny_models import OPTIONS, babble, tiny_model
from support.tones import SENTENCE, BeepBackend, beeps, said_by
from tachy.recognizer import Recognizer
from tachy.scheduler import Priority, Scheduler
from tachy.scheduler.remote.counters import HostValue, SharedCounters
from tachy.scheduler.remote.host import Host
from tachy.server.remote_recognizer import remote_recognizer
from tachy.system.processes import socket_pair
from tachy_engines.backend import Clip
from tachy_engines.devices import open_backend
from tachy_engines.phrase_graph import ARC, NODE, PhraseGraph


@contextmanager
def proxies(recognizer, count=1):
    counters = SharedCounters.create(count)
    facts = recognizer.checkpoint, recognizer.labels_speakers, recognizer.max_streams
    with recognizer, closing(Host(recognizer.scheduler, counters, *facts)) as host, ExitStack() as stack:
        remotes = []
        for row in range(count):
            near, far = socket_pair()
            host.attach(near, row)
            remotes.append(stack.enter_context(remote_recognizer(stack.enter_context(far), counters, row)))
        yield remotes


@pytest.mark.parametrize("kind", ["tdt", "cache-aware"])
def test_files_and_streams_give_what_they_give_in_one_process(kind):
    checkpoint, audio = tiny_model(kind), babble(np.random.default_rng(1), 70_001)
    local = Recognizer(checkpoint, Scheduler([partial(open_backend, checkpoint, "cpu", OPTIONS)]))
    boost = [decode(checkpoint.vocabulary, [5, 6, 7])]

    def hear(recognizer):
        with recognizer.stream(boost=boost, interim=False) as stream:
            for piece in np.array_split(audio, 97):
                stream.feed(piece)
            stream.finish()
            live = [word for result in stream for word in result.words]
        return recognizer.transcribe(audio[:40_000], boost=boost).words, live

    with proxies(local) as (remote,):
        for words, expected in zip(hear(remote), hear(local), strict=True):
            assert expected
            assert [word[:3] for word in words] == [word[:3] for word in expected]
            # Which windows share a batch is a matter of timing, and moves the last digits.
            confidences = [word.confidence for word in expected]
            assert [word.confidence for word in words] == pytest.approx(confidences, abs=1e-4)


def test_voices_cross_only_for_a_clip_that_asks():
    with proxies(BeepBackend(voiced=True).recognizer()) as (remote,):
        call = np.concatenate([said_by(n, beeps(SENTENCE, SENTENCE, 1)) for n in (1, 0)])
        assert [word.speaker for word in remote.transcribe(call, speakers=2).words] == [0] * 8 + [1] * 8
        assert not hasattr(remote.scheduler.submit(Clip(call)).result(20), "voices")


def test_a_graph_crosses_once_and_is_dropped_with_its_original():
    backend, graph = BeepBackend(prompts={"en": 3}), PhraseGraph(np.zeros(7, NODE), np.zeros(0, ARC))

    def copies():
        """A graph that another test left behind may have as many nodes, but it has arcs."""
        graphs = (one for one in gc.get_objects() if type(one) is PhraseGraph)
        return sum(len(one.nodes) == 7 and not len(one.arcs) for one in graphs)

    with proxies(backend.recognizer()) as (remote,):
        for _ in range(3):
            remote.scheduler.submit(Clip(beeps("golf"), graph, 3)).result(20)
        assert ([row.prompt for row in backend.rows], copies()) == ([3] * 3, 2)
        backend.batches.clear()
        del graph
        remote.scheduler.submit(Clip(beeps("golf"))).result(20)
        wait_until(lambda: not copies())


def test_priorities_and_cancelling_reach_the_scheduler():
    backend = BeepBackend()
    with proxies(backend.recognizer(), 2) as (one, other):
        backend.running.clear()
        one.scheduler.submit(Clip(np.zeros(10, np.float32)))
        assert backend.stalled.wait(20)
        bulk = one.scheduler.submit(Clip(np.zeros(100, np.float32)), Priority.BULK)
        assert other.scheduler.submit(Clip(np.zeros(200, np.float32)), Priority.SHORT).cancel()
        other.scheduler.submit(Clip(np.zeros(400, np.float32)), Priority.LIVE)
        wait_until(lambda: one.scheduler._counters[HostValue.QUEUED_SAMPLES] == 700)
        assert one.scheduler.queued_samples >= 700
        backend.running.set()
        bulk.result(20)
        assert [row.samples for row in backend.rows] == [10, 400, 100]
        wait_until(lambda: other.scheduler.queued_samples == 0)


def test_a_stream_that_overtakes_a_release_waits_for_its_slot():
    with proxies(BeepBackend(cached=True, slots=1).recognizer(), 2) as (one, other):
        heard, ids, ended = threading.Event(), [], threading.Event()

        def on_tokens(tokens, _, last):
            ids.extend(tokens.ids if tokens else ())
            if last:
                ended.set()

        first = one.scheduler.open_slot(None, 0, lambda *_: heard.set())
        first.feed(beeps("Alpha"))
        assert heard.wait(20)
        second = other.scheduler.open_slot(None, 0, on_tokens)
        second.feed(beeps("charlie golf"))
        second.finish()
        other.scheduler.submit(Clip(beeps("golf"))).result(20)  # The host has read all that came before.
        first.release()
        assert ended.wait(20)
        assert (ids, second.failure) == ([2, 6], None)
