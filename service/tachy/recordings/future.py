"""A job as a `concurrent.futures.Future`."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress

from tachy.recordings.job import Job
from tachy.text.transcript import Transcript


class JobFuture(Future[Transcript]):
    """It can be cancelled until it is done. The finisher thread collects its words."""

    def __init__(self, start: Callable[[Callable[[Job], None]], Job]) -> None:
        """`start` is given the job's `on_news`."""
        super().__init__()
        self._job: Job | None = start(self._on_news)
        self.add_done_callback(JobFuture._let_go)

    def _on_news(self, job: Job) -> None:
        if job.outcome is not None:
            with suppress(InvalidStateError):
                if isinstance(job.outcome, Transcript):
                    self.set_result(job.outcome)
                else:
                    self.set_exception(job.outcome)
        elif not job.collects_itself:
            job.pipeline.finisher.run(job.collect_and_announce)

    def _let_go(self: Future[Transcript]) -> None:
        assert isinstance(self, JobFuture)
        job, self._job = self._job, None
        if job and self.cancelled():
            job.fail(CancelledError())
            self.set_running_or_notify_cancel()  # Wakes concurrent.futures.wait.
