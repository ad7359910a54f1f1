"""Many recordings at once: enough under way to fill the device's batches, and results in order."""

from collections import OrderedDict
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from operator import lt
from queue import SimpleQueue
from time import monotonic

from tachy.audio import AudioError, AudioSource
from tachy.pipeline.pipeline import Pipeline
from tachy.pipeline.request import PreparedRequest
from tachy.recordings.job import Job, Phase
from tachy.recordings.routes import start_job
from tachy.recordings.worker_route import WorkerRoute
from tachy.scheduler import Priority
from tachy.text.transcript import Transcript
from tachy_engines.config import SAMPLE_RATE

MAX_UNYIELDED = 16_384
QUEUES_UNYIELDED = 8
"""Batches finish out of order, so reading goes on past a recording that is not done, but only for so many
times the audio that fills the device's queue."""
TURN_SECONDS = 0.002
"""Starting jobs and yielding results each get this long in turn, so that neither holds up the other.
One job a turn would cost more, as each clip's samples push the code out of the processor's cache."""


def read_ahead(
    pipeline: Pipeline,
    workers: WorkerRoute,
    request: PreparedRequest,
    sources: Iterable[AudioSource],
    return_errors: bool,
) -> Generator[Transcript | AudioError, None, None]:
    """The caller's thread collects the words: a third thread would take the GIL from the device's.

    An `AudioError` belongs to its recording. Any other error would come again, and ends the run.
    """
    limits, loads = _limits(pipeline, workers), [0] * len(Phase)
    offer = workers.offer if workers.processes else None
    jobs: OrderedDict[Job, tuple[Phase, int]] = OrderedDict()
    news: SimpleQueue[Job] = SimpleQueue()

    def recount(job: Job) -> None:
        if before := jobs.get(job):
            if not job.collects_itself:
                job.collect()
            now, outcome = job.load, job.outcome
            if outcome is not None:
                seconds = outcome.duration if isinstance(outcome, Transcript) else 0
                now = Phase.DONE, int(seconds * SAMPLE_RATE)
            jobs[job] = now
            loads[before[0]] -= before[1]
            loads[now[0]] += now[1]

    remaining, more, input_error = iter(sources), True, None
    try:
        while more or jobs:
            until = monotonic() + TURN_SECONDS
            while room := more and len(jobs) < MAX_UNYIELDED and all(map(lt, loads, limits)):
                try:
                    source = next(remaining)
                except StopIteration:
                    more = False
                except Exception as error:  # What came before it is still owed to the caller.
                    more, input_error = False, error
                else:
                    job = start_job(pipeline, source, request, Priority.BULK, news.put, None, offer)
                    phase, load = jobs[job] = job.load
                    loads[phase] += load
                if monotonic() > until:
                    break
            if not room and jobs and next(iter(jobs)).outcome is None:
                recount(news.get())
            for _ in range(news.qsize()):
                recount(news.get())
            until = monotonic() + TURN_SECONDS
            while jobs and (outcome := next(iter(jobs)).outcome) is not None and monotonic() < until:
                phase, load = jobs.popitem(last=False)[1]
                loads[phase] -= load
                if isinstance(outcome, Transcript) or (return_errors and isinstance(outcome, AudioError)):
                    yield outcome
                else:
                    raise outcome
        if input_error:
            raise input_error
    finally:
        while jobs:
            jobs.popitem(last=False)[0].fail(CancelledError())


def _limits(pipeline: Pipeline, workers: WorkerRoute) -> tuple[int, ...]:
    """On the jobs' loads, for each phase."""
    full_queue = pipeline.scheduler.full_queue_samples
    # A CPU is far slower than decoding. There, more long files at once would only finish later.
    max_reading = 2 if pipeline.scheduler.uses_host_cores else 2 * pipeline.readers.count
    return (
        pipeline.decoders.capacity,
        max_reading,
        full_queue,
        workers.capacity,
        QUEUES_UNYIELDED * full_queue,
    )
