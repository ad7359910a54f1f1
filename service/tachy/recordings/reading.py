"""The route for any recording: reader threads decode it and cut it, a piece at a time."""

import threading
from collections.abc import Callable, Generator
from contextlib import nullcontext
from functools import partial

from tachy.audio import AudioSource
from tachy.audio.cutting import Cutter, Piece
from tachy.audio.silence import power_if_loud
from tachy.recordings.hearing import ChannelHearing
from tachy.recordings.job import Job, Phase
from tachy.scheduler import Priority
from tachy.system.threads import ThreadPool

MAX_PENDING_PIECES = 96
"""Of one recording. About 20 minutes: enough for large batches, and far less than fills a GPU's queue."""

Offer = Callable[[Job, AudioSource, float], bool]
"""Given a recording's seconds, it says whether it has taken the job over."""


class _TakenOver(Exception):
    pass


class Reading:
    """It pauses while enough is queued. The finisher thread collects its words, whatever the owner does."""

    def __init__(
        self, job: Job, source: AudioSource, priority: Priority | None, offer: Offer | None = None
    ) -> None:
        self._job, self._priority, self._scheduler = job, priority, job.pipeline.scheduler
        half_a_queue = self._scheduler.full_queue_samples // self._scheduler.max_clip_samples // 2
        self._max_pending = max(min(half_a_queue, MAX_PENDING_PIECES), 6 * len(self._scheduler.devices))
        self._channels: list[tuple[Cutter, ChannelHearing]] = []
        self._steps = self._read(source, offer)
        self._lock = threading.Lock()
        self._paused = False
        self._reader: ThreadPool | None = None

    def start(self) -> None:
        self._job.collects_itself = True
        self._job.on_end = self._resume_if_possible  # So that a reader closes the file.
        self._job.pipeline.readers.run(self._advance)

    def _read(self, source: AudioSource, offer: Offer | None) -> Generator[bool, None, None]:
        """Pauses whenever it has sent some pieces, but not after the last."""
        job, channels = self._job, self._channels
        request = job.request.compile()
        with request.open_audio(source) as audio:
            audio.on_length = partial(self._offer, offer, source) if offer else None
            for block in audio:
                if job.outcome is not None:
                    return
                for number, samples in enumerate(block if request.separate else (block,)):
                    if number == len(channels):
                        self._add_channel()
                    cutter, hearing = channels[number]
                    cutter.add(samples)
                    while cutter.can_cut:
                        self._send_pieces(cutter, hearing)
                        yield True
        job.audio_warnings = tuple(audio.warnings)
        if not channels:
            self._add_channel()
        for cutter, hearing in channels:
            self._send(cutter, hearing, cutter.rest(), last=True)

    def _offer(self, offer: Offer, source: AudioSource, seconds: float) -> None:
        if offer(self._job, source, seconds):
            raise _TakenOver

    def _add_channel(self) -> None:
        cutter = Cutter(self._scheduler.max_clip_samples, run_on=self._job.request.options.second_hearings)
        self._channels.append((cutter, self._job.add_channel(self._collect_soon)))

    def _send_pieces(self, cutter: Cutter, hearing: ChannelHearing) -> None:
        with self._job.pipeline.long_work:
            while piece := cutter.cut():
                self._send(cutter, hearing, piece, last=False)
                if self._job.outcome is not None or self._has_enough():
                    return

    def _send(self, cutter: Cutter, hearing: ChannelHearing, piece: Piece, last: bool) -> None:
        priority = self._priority
        if priority is None:
            fits = cutter.samples_seen <= self._scheduler.max_clip_samples
            priority = Priority.SHORT if fits else Priority.BULK
        hearing.add(piece, priority, last, power_if_loud(piece.powers))

    def _advance(self) -> None:
        job = self._job
        try:
            if job.outcome is None and next(self._steps, False):
                with self._lock:
                    self._paused = True
                self._resume_if_possible()
                return
        except _TakenOver:
            return
        except Exception as error:
            job.fail(error)
        self._steps.close()
        with self._lock:
            channels, self._channels = self._channels, []
        if job.outcome is not None:
            for _, hearing in channels:
                hearing.cancel()  # What was sent while the job ended.
            return
        unheard = sum(len(one.piece.samples) for _, hearing in channels for one in hearing.pending.copy())
        job.load = (Phase.HEARING, unheard)
        job.announce()

    def _has_enough(self) -> bool:
        """Every job may have one piece under way. More are read only while the device's queue has room."""
        scheduler, pending = self._scheduler, sum(len(hearing.pending) for _, hearing in self._channels)
        return pending >= self._max_pending or (
            pending > 0 and scheduler.queued_samples >= scheduler.full_queue_samples
        )

    def _resume_if_possible(self) -> None:
        with self._lock:
            if not self._paused or (self._has_enough() and self._job.outcome is None):
                return
            self._paused = False
            reader = self._reader = self._reader or next(self._job.pipeline.long_readers)
        reader.run(self._advance)

    def _collect_soon(self, _: object) -> None:
        self._job.pipeline.finisher.run(self._collect)

    def _collect(self) -> None:
        with self._job.pipeline.long_work if self._reader else nullcontext():
            self._job.collect_and_announce()
        self._resume_if_possible()
