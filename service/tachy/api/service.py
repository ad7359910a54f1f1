"""The recognizer's life in a server, and how much work it is given."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Literal

from starlette.types import Message, Receive

from tachy.api.metrics import Metrics
from tachy.api.peers import Peers
from tachy.api.refusals import Refusal
from tachy.api.settings import ServerSettings
from tachy.audio import SAMPLE_RATE, AudioLimits
from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy.system.quota import Quota

Status = Literal["starting", "ready", "draining", "failed"]

QUEUE_DEPTH = 8
LEAST_QUEUED_SECONDS = 1200
"""The default limit on queued audio is so many times what keeps the device full, and at least this."""
FAREWELL_SECONDS = 2
"""For clients to be told that they are cut off."""
CLOSE_SECONDS = 10
"""A device that has failed may never answer, and must not keep the process from its restart."""

_NOT_READY = {
    "starting": "The server is still loading its model. Try again when /health answers 200.",
    "draining": "The server is shutting down. Try again.",
    "failed": "The server's device has failed. Try again after it restarts.",
}


def close_what_opened(opening: Future[Any]) -> None:
    """For something that a thread is still opening when it is no longer wanted."""
    if opening.exception() is None:
        opening.result().close()


class Service:
    """Everything but `open_recognizer` runs on the event loop."""

    recognizer: Recognizer
    """There from the first time that the status is `ready`."""

    def __init__(self, settings: ServerSettings, open_recognizer: Callable[[], Recognizer]) -> None:
        self.settings = settings
        self.limits = AudioLimits(max_seconds=settings.max_audio_seconds)
        self.metrics = Metrics()
        self.peers = Peers()
        self.status: Status = "starting"
        self.failure: BaseException | None = None
        self.settled = asyncio.Event()
        """Set once the model is ready, or has failed to open."""
        self._failed = asyncio.Event()
        self.started_at = int(time.time())
        self.requests = Quota(settings.max_requests)
        self.sessions: set[Callable[[], None]] = set()
        """For each open socket, a call that makes it send its last words and close."""
        self.jobs: set[Callable[[], object]] = set()
        """For each request whose body has been read, a call that cancels its work."""
        self.large_work = asyncio.Lock()
        """For what would take much memory if many clients asked at once."""
        self._overdue = False
        self._open_recognizer = open_recognizer
        self._opening: Future[Recognizer] = Future()
        self._max_queued_samples = 0.0
        self._upload_timers: set[asyncio.Timeout] = set()
        self.metrics.ready.set_function(lambda: self.status == "ready")
        self.metrics.open_requests.set_function(lambda: self.requests.used)

    @property
    def has_opened(self) -> bool:
        return hasattr(self, "recognizer")

    @property
    def places(self) -> int:
        """How many uploads and streams the server may have at once."""
        return self.settings.max_requests + (self.recognizer.max_streams if self.has_opened else 0)

    @property
    def model_name(self) -> str:
        if not self.has_opened:
            self.require_ready()
        return self.recognizer.checkpoint.name

    def start(self) -> None:
        """Open the model on a thread that cannot hold up the exit, as a first start may take minutes."""
        self._loop = asyncio.get_running_loop()
        self._opening.add_done_callback(lambda _: self.call_soon(self._on_opened))
        threading.Thread(target=self._open, name="tachy-open", daemon=True).start()

    async def watch(self, on_ready: Callable[[], None], on_failure: Callable[[], None]) -> None:
        await self.settled.wait()
        if self.status == "ready":
            on_ready()
        await self._failed.wait()
        on_failure()

    def outcome(self) -> BaseException | None:
        """The device's failure, if any. A failure to open the model is raised."""
        if self.failure is not None and not self.has_opened:
            raise self.failure
        return self.failure

    def stop_accepting(self) -> None:
        if self.status != "failed":
            self.status = "draining"

    async def drain(self) -> None:
        """Refuse new work, and return when accepted work is done, or has been cut off at the deadline."""
        self.stop_accepting()
        began, settings = time.monotonic(), self.settings
        while self.requests.used or self.sessions:
            waited = time.monotonic() - began
            if waited >= settings.stop_seconds + FAREWELL_SECONDS:
                return
            if waited >= settings.drain_seconds:
                for wind_up in list(self.sessions):
                    wind_up()
            if waited >= settings.stop_seconds:
                self._overdue = True
                self._end_uploads()
                for cancel in list(self.jobs):
                    cancel()
            await asyncio.sleep(0.05)

    async def close(self) -> None:
        self.stop_accepting()
        if self.has_opened:
            closing = threading.Thread(target=self.recognizer.close, name="tachy-close", daemon=True)
            closing.start()
            await asyncio.to_thread(closing.join, CLOSE_SECONDS)
        else:
            self._opening.add_done_callback(close_what_opened)

    def call_soon(self, callback: Callable[..., object], *arguments: Any) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, *arguments)

    def require_ready(self) -> None:
        if self.status != "ready":
            raise Refusal(503, self.status, _NOT_READY[self.status])

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        """Taken before the body is read. A request that has one is never refused for load."""
        self.require_ready()
        limit = self.settings.max_requests
        if not self.requests.take():
            message = f"The server has its limit of {limit} requests under way (--max-requests)."
            raise Refusal(429, "too_many_requests", f"{message} Try again shortly.")
        try:
            if self.recognizer.scheduler.queued_samples >= self._max_queued_samples:
                seconds = self._max_queued_samples / SAMPLE_RATE
                message = f"The server has its limit of {seconds:g} s of audio queued (--max-queued-seconds)."
                raise Refusal(429, "queue_full", f"{message} Try again shortly.")
            yield
        finally:
            self.requests.give_back()

    def require_going_on(self) -> None:
        """For work that has been accepted."""
        if self._overdue or self.status == "failed":
            self.require_ready()

    async def from_client(self, receive: Receive, patience: float) -> Message:
        """Raises TimeoutError after `patience` seconds, and a refusal once the server cannot go on."""
        timer = asyncio.timeout(patience)
        try:
            async with timer:
                self._upload_timers.add(timer)
                return await receive()
        finally:
            self._upload_timers.discard(timer)
            self.require_going_on()

    def _open(self) -> None:
        try:
            self._opening.set_result(self._open_recognizer())
        except BaseException as error:
            self._opening.set_exception(error)

    def _on_opened(self) -> None:
        if error := self._opening.exception():
            self._on_failure(error)
        elif self.status == "starting":
            self._adopt(self._opening.result())
        self.settled.set()

    def _adopt(self, recognizer: Recognizer) -> None:
        self.recognizer, scheduler, settings = recognizer, recognizer.scheduler, self.settings
        sized = max(LEAST_QUEUED_SECONDS, QUEUE_DEPTH * scheduler.full_queue_samples // SAMPLE_RATE)
        self._max_queued_samples = (settings.max_queued_seconds or sized) * SAMPLE_RATE
        self.metrics.open_streams.set_function(lambda: recognizer.open_streams)
        if isinstance(scheduler, Scheduler):  # A worker leaves these to the process that holds the device.
            self.metrics.watch(scheduler)
        scheduler.on_failure(lambda error: self.call_soon(self._on_failure, error))
        self.status = "ready"

    def _on_failure(self, error: BaseException) -> None:
        self.status, self.failure = "failed", error
        self._failed.set()
        self._end_uploads()

    def _end_uploads(self) -> None:
        for timer in self._upload_timers:
            if not timer.expired():
                timer.reschedule(0)
