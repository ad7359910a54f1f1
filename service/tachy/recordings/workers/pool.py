"""Which worker gets a recording, and what becomes of it there."""

import logging
import os
import pickle
import threading
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import count
from operator import attrgetter

import numpy as np

from tachy.audio import AudioSource, Excerpt
from tachy.audio.process_pool import absolute, opens_anywhere
from tachy.pipeline.pipeline import Pipeline
from tachy.pipeline.request import RequestOptions
from tachy.recordings.job import Job, Phase
from tachy.recordings.reading import Reading
from tachy.recordings.workers.process import Task, WorkerProcess
from tachy.recordings.workers.shared_audio import can_share
from tachy.recordings.workers.wire import Answer, unpack_transcript
from tachy.scheduler import Priority
from tachy.scheduler.remote.counters import SharedCounters
from tachy.scheduler.remote.host import Host
from tachy_engines.checkpoints.checkpoint import Checkpoint

log = logging.getLogger("tachy")


class WorkerPool:
    """Only transcripts come back. A recording that fails in a worker, for whatever reason, is done again
    by this process's readers, so its error is the usual one."""

    def __init__(
        self, pipeline: Pipeline, checkpoint: Checkpoint, processes: int, capacity: int, first: RequestOptions
    ) -> None:
        """The workers share a load of `capacity`. What is beyond it waits here, in order."""
        self.workers: list[WorkerProcess] = []
        self._share = capacity / processes
        self._waiting: deque[Task] = deque()
        self._numbers = count()
        self._lock, self._closed = threading.Lock(), False
        self._first_options = b""
        with suppress(Exception):
            self._first_options = pickle.dumps(first)
        counters = SharedCounters.create(processes)
        self._host = Host(pipeline.scheduler, counters, checkpoint, pipeline.labels_speakers)
        self._threads = [
            threading.Thread(target=self._tend, args=[worker_id], name="tachy-from-worker", daemon=True)
            for worker_id in range(processes)
        ]
        for thread in self._threads:
            thread.start()

    def take(self, job: Job, source: AudioSource, load: int) -> bool:
        """False if no worker is ready, or the source cannot reach one."""
        if isinstance(source, str | os.PathLike | Excerpt):
            source = absolute(source)
            if not opens_anywhere(source):
                return False
        elif not (isinstance(source, np.ndarray) and can_share(source)):
            return False
        with self._lock:
            if not self._ready():
                return False
            task = Task(next(self._numbers), job, source, load)
            job.load, job.on_end = (Phase.IN_WORKER, load), partial(self._withdraw, task.number)
            self._waiting.append(task)
            self._assign()
        job.announce()
        return True

    def close(self) -> None:
        """The jobs have been failed. Returns when the processes are gone."""
        with self._lock:
            self._closed = True
            for worker in self.workers:
                worker.process.kill()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()
        self._host.close()
        os.close(self._host.counters.descriptor)

    def _ready(self) -> list[WorkerProcess]:
        return [worker for worker in self.workers if worker.ready]

    def _assign(self) -> None:
        while self._waiting:
            task = self._waiting[0]
            free = sorted((one for one in self._ready() if one.load < self._share), key=attrgetter("load"))
            if task.job.outcome is None and not any(worker.assign(task) for worker in free):
                return
            self._waiting.popleft()

    def _withdraw(self, number: int) -> None:
        """Without the lock, as a collection may close a generator on any thread."""
        for worker in self.workers.copy():
            worker.withdraw(number)

    def _tend(self, worker_id: int) -> None:
        """One worker's thread. A process that dies is replaced, unless it never got ready."""
        while not self._closed:
            try:
                worker = WorkerProcess(self._host, worker_id, self._first_options)
            except OSError as error:
                log.warning("A process for long recordings cannot be started: %s.", error)
                return
            try:
                with suppress(OSError):
                    self._follow(worker)
            finally:
                self._retire(worker)
            if not worker.ready:
                return

    def _follow(self, worker: WorkerProcess) -> None:
        with self._lock:
            self.workers.append(worker)
            if self._closed:
                return
        worker.receive()
        with self._lock:
            worker.ready = True
            self._assign()
        while True:
            self._settle(worker, *worker.receive())

    def _settle(self, worker: WorkerProcess, answer: Answer) -> None:
        outcome = answer.outcome if isinstance(answer.outcome, str) else unpack_transcript(answer.outcome)
        with self._lock:
            task = worker.remove(answer.number)
            self._assign()
        if isinstance(outcome, str):
            log.debug("A worker has given a recording back: %s", outcome)
            _read_here(task)
        else:
            task.job.succeed(outcome)

    def _retire(self, worker: WorkerProcess) -> None:
        with self._lock:
            self.workers.remove(worker)
            tasks = list(worker.tasks.values())
            if not self._ready():
                tasks += self._waiting
                self._waiting.clear()
        status = worker.close()
        if not self._closed:
            log.warning(
                "A process for long recordings has ended with status %s. This process takes over its work.",
                status,
            )
        for task in tasks:
            _read_here(task)


def _read_here(task: Task) -> None:
    if (job := task.job).outcome is None:
        job.load = (Phase.READING, 1)
        Reading(job, task.source, Priority.BULK).start()
        job.announce()
