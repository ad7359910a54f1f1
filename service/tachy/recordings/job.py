"""One recording on its way from bytes to a transcript, holding no thread while it waits."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import NamedTuple

from tachy.audio import AudioLimits, AudioSource, open_audio
from tachy.audio.cutting import Cutter, Piece
from tachy.boosting.respelling import Respeller
from tachy.pipeline.pipeline import Pipeline, RecognizerClosed, Request, Sent
from tachy.scheduler import Priority
from tachy.scheduler.threads import Workers
from tachy.text.stitching import stitch
from tachy.text.transcript import Transcript, Word, combine_channels, join_words
from tachy_engines.backend import Clip
from tachy_engines.config import SAMPLE_RATE

Span = tuple[float, float]


class _Track:
    """One channel: its audio not yet cut, and its words so far."""

    def __init__(self, channel: int | None, max_samples: int) -> None:
        self.channel = channel
        self.cutter = Cutter(max_samples)
        self._words: list[Word] = []
        self._languages: Counter[str] = Counter()
        self._overlap: Span | None = None
        self._in_overlap: list[Word] = []

    def add(self, words: list[Word], language: str | None, overlap: Span | None) -> list[Word]:
        """Take the next piece's words, and give those that are now certain."""
        if language:
            self._languages[language] += len(words)
        if self._overlap:
            words = stitch(self._in_overlap, words, *self._overlap)
        self._overlap = overlap
        if overlap:
            certain = sum(word.end <= overlap[0] for word in words)
            words, self._in_overlap = words[:certain], words[certain:]
        self._words += words
        return words

    def transcript(self, prompted: str | None, warnings: tuple[str, ...]) -> Transcript:
        language = self._languages.most_common(1)[0][0] if self._languages else prompted
        duration = self.cutter.samples_seen / SAMPLE_RATE
        return Transcript(join_words(self._words), self._words, duration, language, warnings)


class _Pending(NamedTuple):
    track: _Track
    sent: Sent
    overlap: Span | None


class Job(Future[Transcript]):
    """A future that can be cancelled until it is done: reading stops, and queued pieces are dropped.

    A reader thread advances it by one piece at a time, and the finisher thread collects its words.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        audio: AudioSource,
        request: Request,
        priority: Priority | None,
        limits: AudioLimits,
        on_words: Callable[[list[Word]], object] | None = None,
        on_read: Callable[["Job"], object] | None = None,
    ) -> None:
        super().__init__()
        self.unheard_samples = 0
        """Sent and not yet collected, at the moment when reading ended."""
        self._pipeline, self._request = pipeline, request
        self._on_words, self._on_read = on_words, on_read
        self._steps = self._read(audio, priority, limits)
        self._tracks: list[_Track] = []
        self._pending: deque[_Pending] = deque()
        self._warnings: tuple[str, ...] = ()
        self._respeller: Respeller | None = None
        self._lock = threading.Lock()
        self._parked = self._all_read = False
        self._reader: Workers | None = None
        self.add_done_callback(Job._clean_up)
        pipeline.at_work[self] = None
        if pipeline.closed:
            self.fail(RecognizerClosed())
        pipeline.readers.run(self._advance)

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.set_exception(error)

    def _read(
        self, source: AudioSource, priority: Priority | None, limits: AudioLimits
    ) -> Generator[bool, None, None]:
        """Pauses after each piece but the last."""
        boost = self._pipeline.booster.compile(self._request.phrases)
        self._respeller = boost.respeller
        separate, max_samples = self._request.separate, self._pipeline.scheduler.max_clip_samples

        def send(track: _Track, piece: Piece) -> None:
            urgency = priority
            if urgency is None:
                urgency = Priority.SHORT if track.cutter.samples_seen <= max_samples else Priority.BULK
            clip = Clip(piece.samples, boost.graph, self._request.prompt)
            sent = self._pipeline.send(clip, urgency, piece.start)
            end = piece.start + len(piece.samples)
            overlap = ((end - piece.overlap) / SAMPLE_RATE, end / SAMPLE_RATE) if piece.overlap else None
            self._track_progress(_Pending(track, sent, overlap))

        self._tracks.append(_Track(0 if separate else None, max_samples))
        with open_audio(source, limits, separate=separate) as audio:
            for block in audio:
                if self.done():
                    return
                for channel, samples in enumerate(block if separate else (block,)):
                    if channel == len(self._tracks):
                        self._tracks.append(_Track(channel, max_samples))
                    track = self._tracks[channel]
                    track.cutter.add(samples)
                    while piece := track.cutter.cut():
                        send(track, piece)
                        yield True
        self._warnings = (*audio.warnings, *boost.warnings)
        for track in self._tracks:
            send(track, track.cutter.rest())

    def _track_progress(self, pending: _Pending) -> None:
        with self._lock:
            self._pending.append(pending)
        tokens = pending.sent.tokens
        if tokens is None:
            self._collect_soon()
        elif self.done():
            tokens.cancel()
        else:
            tokens.add_done_callback(self._collect_soon)

    def _advance(self) -> None:
        try:
            if not self.done() and next(self._steps, False):
                with self._lock:
                    self._parked = True
                self._resume_if_possible()
                return
        except Exception as error:
            self.fail(error)
        self._steps.close()
        with self._lock:
            self._all_read = True
            unheard = [sent for _, sent, _ in self._pending if sent.tokens and not sent.tokens.done()]
        self.unheard_samples = sum(sent.end - sent.start for sent in unheard)
        if self._on_read:
            self._on_read(self)
        if not unheard:
            self._collect_soon()

    def _resume_if_possible(self) -> None:
        """Every job may have one piece under way. More are read only while the device has an appetite."""
        scheduler = self._pipeline.scheduler
        with self._lock:
            if not self._parked:
                return
            sated = (
                len(self._pending) >= self._pipeline.max_pending_pieces
                or scheduler.queued_samples >= scheduler.appetite_samples
            )
            if sated and self._pending and not self.done():
                return
            self._parked = False
            reader = self._reader = self._reader or next(self._pipeline.long_readers)
        reader.run(self._advance)

    def _collect_soon(self, _: object = None) -> None:
        self._pipeline.finisher.run(self._collect)

    def _collect(self) -> None:
        try:
            while not self.done() and (pending := self._next_heard()):
                track, sent, overlap = pending
                words = track.add(*self._pipeline.words(sent, track.channel, self._respeller), overlap)
                if words and self._on_words:
                    self._on_words(words)
            if self._all_read and not self._pending and not self.done():
                self.set_result(self._transcript())
        except Exception as error:
            self.fail(error)
        self._resume_if_possible()

    def _next_heard(self) -> _Pending | None:
        with self._lock:
            if self._pending and ((tokens := self._pending[0].sent.tokens) is None or tokens.done()):
                return self._pending.popleft()
        return None

    def _transcript(self) -> Transcript:
        tracks = [track.transcript(self._request.language, self._warnings) for track in self._tracks]
        return combine_channels(tracks, self._warnings) if self._request.separate else tracks[0]

    def _clean_up(self: Future[Transcript]) -> None:
        assert isinstance(self, Job)
        self._pipeline.at_work.pop(self, None)
        if self.cancelled():
            self.set_running_or_notify_cancel()  # Wakes concurrent.futures.wait.
        with self._lock:
            abandoned = [pending.sent.tokens for pending in self._pending if pending.sent.tokens]
        for tokens in abandoned:
            tokens.cancel()
        self._resume_if_possible()  # So that a reader closes the file.
