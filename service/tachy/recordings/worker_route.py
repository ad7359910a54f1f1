"""When long recordings go to worker processes. Nothing of those is imported until they are started."""

import logging
import threading
from typing import TYPE_CHECKING

from tachy.audio import AudioSource
from tachy.pipeline.pipeline import Pipeline
from tachy.recordings.job import Job
from tachy.scheduler import Scheduler
from tachy.system.threads import usable_cores
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE

if TYPE_CHECKING:
    from tachy.recordings.workers.pool import WorkerPool

log = logging.getLogger("tachy")

MAX_WORKERS = 8
MOST_LOAD_SECONDS = 20 * 60
"""A recording counts for no more, as only about this much of it is queued at a time."""
SECONDS_BEFORE_WORKERS = 3 * 3600
"""Less is done before a process could start."""
QUEUES_IN_WORKERS = 1.5
"""Times the audio that fills the device's queue. Many recordings await only their second hearings."""


class WorkerRoute:
    def __init__(self, pipeline: Pipeline, checkpoint: Checkpoint) -> None:
        worthwhile = pipeline.needs_processes and isinstance(pipeline.scheduler, Scheduler)
        self.processes = min(usable_cores() // 2, MAX_WORKERS) if worthwhile else 0
        self.capacity = round(QUEUES_IN_WORKERS * pipeline.scheduler.full_queue_samples)
        self.pool: WorkerPool | None = None
        self._pipeline, self._checkpoint = pipeline, checkpoint
        self._offered = 0
        self._lock = threading.Lock()

    def offer(self, job: Job, source: AudioSource, seconds: float) -> bool:
        """Whether a worker takes over the job. One that has this process to itself would gain nothing."""
        pipeline, load = self._pipeline, round(min(seconds, MOST_LOAD_SECONDS) * SAMPLE_RATE)
        if seconds * SAMPLE_RATE <= pipeline.scheduler.max_clip_samples or len(pipeline.at_work) < 2:
            return False
        if pool := self.pool:
            return pool.take(job, source, load)
        self._offered += load
        if self._offered >= SECONDS_BEFORE_WORKERS * SAMPLE_RATE and self._lock.acquire(blocking=False):
            try:
                self._start(job)
            finally:
                self._lock.release()
        return False

    def close(self) -> None:
        with self._lock:
            pool, self.pool, self.processes = self.pool, None, 0
        if pool:
            pool.close()

    def _start(self, job: Job) -> None:
        from tachy.recordings.workers.pool import WorkerPool

        if self.pool or not self.processes:
            return
        try:
            options = job.request.options
            self.pool = WorkerPool(self._pipeline, self._checkpoint, self.processes, self.capacity, options)
        except OSError as error:
            self.processes = 0
            log.warning("The processes for long recordings cannot be started: %s.", error)
