"""The handle of one recording, whichever route its audio takes. It holds no thread while it waits."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from math import inf

from tachy.filters.stage import WordStage
from tachy.pipeline.pipeline import Pipeline
from tachy.pipeline.request import PreparedRequest
from tachy.recordings.hearing import ChannelHearing
from tachy.recordings.labelling import labelled
from tachy.scheduler.interface import RecognizerClosed
from tachy.text.transcript import Transcript, Word, combine_channels, detecting_language, join_words
from tachy_engines.config import SAMPLE_RATE

OnWords = Callable[[list[Word]], object]

FEW_WORDS = 1000
"""Their speakers are found in milliseconds, so they do not queue behind those of long recordings."""


class Phase(IntEnum):
    DECODING = 0
    """In another process."""
    READING = 1
    HEARING = 2
    IN_WORKER = 3
    """Another process both reads and hears it."""
    DONE = 4


class _Channel:
    __slots__ = ("hearing", "stage", "warnings", "words")

    def __init__(self, hearing: ChannelHearing) -> None:
        self.hearing = hearing
        self.stage: WordStage | None = None
        self.warnings: tuple[str, ...] = ()
        """The filters', if they needed no stage."""
        self.words: list[Word] = []

    def filtered(self, new: list[Word], request: PreparedRequest) -> list[Word]:
        hearing = self.hearing
        if self.stage is None and hearing.finished:
            new, self.warnings = request.whole_rewriter.rewrite(new, hearing.language)
            return new
        stage = self.stage = self.stage or request.word_stage()
        assert stage
        stage.language = hearing.language or stage.language
        if not hearing.finished:
            return stage.settle(new, new[-1].end) if new else new
        return stage.settle(new)


class Job:
    """`on_news` is called, on any thread, when words may be ready or the phase has changed. Unless the job
    `collects_itself`, its owner answers with `collect`, always on one thread. It then looks at `outcome`.

    Whatever goes wrong becomes the outcome of this job alone. It is no `Future`, whose locks would
    cost every clip some microseconds.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        request: PreparedRequest,
        on_news: Callable[["Job"], object],
        on_words: OnWords | None,
    ) -> None:
        self.pipeline, self.request = pipeline, request
        self.outcome: Transcript | BaseException | None = None
        self.load = (Phase.READING, 1)
        """Its phase, and what it takes up there: one place, or from `HEARING` on so many samples."""
        self.collects_itself = False
        self.audio_warnings: tuple[str, ...] = ()
        self.on_end: Callable[[], object] | None = None
        self._on_news, self._on_words = on_news, on_words
        self._channels: list[_Channel] = []
        pipeline.at_work[self] = None
        if pipeline.closed:
            self.fail(RecognizerClosed())

    def add_channel(self, on_heard: Callable[[object], None]) -> ChannelHearing:
        request = self.request
        number = len(self._channels) if request.separate else None
        hearing = ChannelHearing(self.pipeline, request, number, on_heard)
        self._channels.append(_Channel(hearing))
        return hearing

    def announce(self, _: object = None) -> None:
        self._on_news(self)

    def collect(self) -> None:
        """Take the final words through the word stage, and end the job after the last."""
        try:
            channels, finished = self._channels, 0
            for channel in channels:
                hearing, words = channel.hearing, channel.words
                while (new := hearing.next_words()) is not None:
                    if self.request.filters:
                        new = channel.filtered(new, self.request)
                    words += new
                    if new and self._on_words:
                        self._on_words(new)
                    if hearing.voices:
                        held_from = channel.stage.held_from if channel.stage else inf
                        hearing.voices.keep_up(words, min(held_from, hearing.open_from / SAMPLE_RATE))
                finished += hearing.finished
            if not channels or finished < len(channels):
                return
            if self.request.options.speakers:
                self._label_soon(channels)
            else:
                self._end(self._transcript(channels))
        except Exception as error:
            self.fail(error)

    def collect_and_announce(self) -> None:
        self.collect()
        if self.outcome is not None:
            self.announce()

    def succeed(self, transcript: Transcript) -> None:
        if self._end(transcript):
            self.announce()

    def fail(self, error: BaseException) -> None:
        """Reading stops, and queued clips are dropped. A job that has ended stays as it is."""
        channels = self._channels
        if self._end(error):
            for channel in channels:
                channel.hearing.cancel()
            self.announce()

    def _label_soon(self, channels: list[_Channel]) -> None:
        """On another thread: the one that collects serves every request."""
        self._channels = []
        few = sum(len(channel.words) for channel in channels) <= FEW_WORDS
        (self.pipeline.readers if few else self.pipeline.labellers).run(partial(self._label, channels))

    def _label(self, channels: list[_Channel]) -> None:
        if self.outcome is not None:
            return
        try:
            voiced = [(one.words, one.hearing.voices) for one in channels if one.hearing.voices]
            with_speakers = labelled(voiced, self.request.options.speakers or "auto")
            for channel, words in zip(channels, with_speakers, strict=True):
                channel.words = words
            self.succeed(self._transcript(channels))
        except Exception as error:
            self.fail(error)

    def _transcript(self, channels: list[_Channel]) -> Transcript:
        request, transcripts = self.request, []
        warnings = self.audio_warnings + request.warnings
        for channel in channels:
            for warning in (channel.stage or channel).warnings + channel.hearing.warnings:
                if warning not in warnings:
                    warnings += (warning,)
        for channel in channels:
            hearing, words = channel.hearing, channel.words
            duration, language = (hearing.length or 0) / SAMPLE_RATE, hearing.language or request.language
            transcripts.append(Transcript(join_words(words), words, duration, language, warnings))
        whole = combine_channels(transcripts, warnings) if request.separate else transcripts[0]
        return detecting_language(whole, self.pipeline.languages.codes)

    def _end(self, outcome: Transcript | BaseException) -> bool:
        try:
            del self.pipeline.at_work[self]  # Of two threads, only one can.
        except KeyError:
            return False
        self.outcome = outcome
        # These point back here, and a cycle would keep the audio until a collection.
        on_end, self.on_end, self._channels = self.on_end, None, []
        if on_end:
            on_end()
        return True
