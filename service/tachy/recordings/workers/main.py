"""A worker's program: each recording takes the reader threads' route, with no model in this process."""

import gc
import os
import pickle
import signal
import socket
import sys
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial

from tachy.pipeline.pipeline import Pipeline
from tachy.recordings.job import Job
from tachy.recordings.reading import Reading
from tachy.recordings.workers.shared_audio import SharedArray, SharedAudio
from tachy.recordings.workers.sharing_scheduler import SharingScheduler
from tachy.recordings.workers.wire import Answer, Order, Setup, pack_transcript
from tachy.scheduler import Priority
from tachy.scheduler.remote.counters import SharedCounters
from tachy.system.processes import receive_frame, send_frame
from tachy.text.transcript import Transcript


class Worker:
    def __init__(self, link: socket.socket, setup: Setup) -> None:
        self._link, self._sending = link, threading.Lock()
        self._shared = SharedAudio(setup.shared, owner=False)
        clips, counters = socket.socket(fileno=setup.clips), SharedCounters(setup.counters)
        proxy = SharingScheduler(clips, counters, setup.worker_id, self._shared)  # type: ignore[abstract]
        self._pipeline = Pipeline(proxy.greeting.checkpoint, proxy, proxy.greeting.labels_speakers)
        self._jobs: dict[int, Job] = {}
        with suppress(Exception):  # It would come again with a recording.
            self._pipeline.prepare(pickle.loads(setup.options)).compile()

    def follow(self, order: Order) -> None:
        if order.recording is not None:
            self._start(order.number, order.recording)
        elif job := self._jobs.get(order.number):
            job.fail(CancelledError())

    def _start(self, number: int, recording: bytes) -> None:
        try:
            source, options = pickle.loads(recording)
            request = self._pipeline.prepare(options).compile()
        except Exception as error:
            self._send(Answer(number, repr(error)))
            return
        job = self._jobs[number] = Job(self._pipeline, request, partial(self._on_news, number), None)
        audio = self._shared.view(source) if isinstance(source, SharedArray) else source
        Reading(job, audio, Priority.BULK).start()
        self._on_news(number, job)  # It may have failed before it was listed.

    def _on_news(self, number: int, job: Job) -> None:
        if (outcome := job.outcome) is not None and self._jobs.pop(number, None) is not None:
            self._send(
                Answer(number, pack_transcript(outcome) if isinstance(outcome, Transcript) else repr(outcome))
            )

    def _send(self, answer: Answer) -> None:
        with self._sending, suppress(OSError):  # The main thread finds that the owner has gone.
            send_frame(self._link, [answer])


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    link = socket.socket(fileno=int(sys.argv[1]))
    with suppress(OSError):
        worker = Worker(link, *receive_frame(link)[0])
        gc.freeze()
        send_frame(link, [])
        while True:
            worker.follow(*receive_frame(link)[0])
    os._exit(0)  # Without waiting for the threads that decode.


if __name__ == "__main__":
    main()
