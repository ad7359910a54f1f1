"""One piece of audio to the scheduler, and its tokens back to words. Files and streams share this."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import cycle
from typing import Literal, NamedTuple, Protocol

import numpy as np

from tachy.audio import AudioLimits
from tachy.audio.process_pool import DecoderPool
from tachy.audio.silence import audible_span, mean_square
from tachy.boosting.booster import Boost, Booster, checked_phrases
from tachy.boosting.respelling import Respeller
from tachy.scheduler import Priority, Scheduler
from tachy.scheduler.threads import Workers, usable_cores
from tachy.text.detokenize import Alphabet, Speller, ending_by
from tachy.text.languages import choose_prompt
from tachy.text.transcript import Transcript, Word, join_words
from tachy_engines.backend import Clip, Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE, ConformerConfig
from tachy_engines.errors import OptionError, TachyError

Channels = Literal["mix", "separate"]

MAX_PENDING_PIECES = 96
"""Of one recording. About 20 minutes: enough for large batches, and far less than a GPU's appetite."""


class RecognizerClosed(TachyError):
    def __init__(self) -> None:
        super().__init__("The recognizer is closed. Load the model again.")


class Failable(Protocol):
    """A job or a stream."""

    def fail(self, error: BaseException) -> None: ...


class Request(NamedTuple):
    """A caller's choices, checked."""

    phrases: tuple[str, ...]
    prompt: int
    language: str | None
    separate: bool


class Sent(NamedTuple):
    """A piece on its way through the model. `start` and `end` are samples of the recording."""

    tokens: Future[Tokens] | None
    """None for silence, which is not sent."""
    start: int
    end: int


class Pipeline:
    def __init__(self, checkpoint: Checkpoint, scheduler: Scheduler) -> None:
        encoder = checkpoint.config.encoder
        self.scheduler = scheduler
        self.alphabet = Alphabet(checkpoint.vocabulary, encoder.frame_samples)
        self.booster = Booster(checkpoint.vocabulary)
        self.readers = Workers(min(max(usable_cores(), 4), 16), "tachy-reader")
        """They decode and cut audio."""
        self._long_readers = [Workers(1, "tachy-long-reader") for _ in range(self.readers.count)]
        self.long_readers = cycle(self._long_readers)
        """After its first piece a recording stays on one of these. malloc keeps a heap for each thread, and
        a recording that wandered among them would leave every one at its own peak."""
        self.finisher = Workers(1, "tachy-finisher")
        """It turns tokens into results, so that neither the device nor a slow file holds them up."""
        half_appetite = scheduler.appetite_samples // scheduler.max_clip_samples // 2
        self.max_pending_pieces = max(min(half_appetite, MAX_PENDING_PIECES), 6 * len(scheduler.devices))
        self.at_work: dict[Failable, None] = {}
        self.closed = False
        worthwhile = scheduler.devices[0] != "cpu" and usable_cores() >= 4
        self.decoder_processes = min(usable_cores() * 3 // 4, 24) if worthwhile else 0
        self._pool: DecoderPool | None = None
        self._pool_lock = threading.Lock()
        self._prompts = checkpoint.config.prompts
        self._normalizes = not isinstance(encoder, ConformerConfig) or encoder.mel.normalize
        scheduler.on_failure(self._fail_all)

    def decoder_pool(self) -> DecoderPool | None:
        """Started on first use, and only where threads could not feed the device."""
        with self._pool_lock:
            if self._pool is None and self.decoder_processes and not self.closed:
                self._pool = DecoderPool(self.decoder_processes, self.scheduler.max_clip_samples)
            return self._pool

    def request(self, boost: str | Iterable[str], language: str | None, channels: Channels) -> Request:
        if self.closed:
            raise RecognizerClosed
        if channels not in ("mix", "separate"):
            raise OptionError(f"channels is {channels!r:.40}. Use mix or separate.")
        return Request(
            checked_phrases(boost), *choose_prompt(self._prompts, language), channels == "separate"
        )

    def send(self, clip: Clip, priority: Priority, start: int = 0, power: float | None = None) -> Sent:
        samples = clip.samples
        span = audible_span(samples, mean_square(samples) if power is None else power, self._normalizes)
        if span is None:
            return Sent(None, start, start)
        first, end = span
        if end - first < len(samples):
            clip = Clip(samples[first:end], clip.phrases, clip.prompt)
        return Sent(self.scheduler.submit(clip, priority), start + first, start + end)

    def ready_power(self, audio: object, request: Request, limits: AudioLimits) -> float | None:
        """The mean square of an array that can go to the model as it is. None for any other audio."""
        if (
            isinstance(audio, np.ndarray)
            and audio.dtype == np.float32
            and audio.ndim == 1
            and audio.flags.c_contiguous
            and not request.separate
            and (limits.max_seconds is None or len(audio) <= limits.max_seconds * SAMPLE_RATE)
            and len(audio) <= self.scheduler.max_clip_samples
            and (power := mean_square(audio)) <= 1
        ):
            return power
        return None

    def words(
        self, sent: Sent, channel: int | None = None, respeller: Respeller | None = None
    ) -> tuple[list[Word], str | None]:
        """Wait for a piece's words, and the language that the model named."""
        if sent.tokens is None:
            return [], None
        speller = Speller(self.alphabet, sent.start, channel)
        words = speller.spell(sent.tokens.result()) + speller.open_word()
        if respeller:
            words = respeller.respell(words)
        return ending_by(sent.end / SAMPLE_RATE, words), speller.language

    def transcript(self, sent: Sent, length: int, request: Request, boost: Boost) -> Transcript:
        """Wait for the transcript of a recording that went in one piece."""
        words, language = self.words(sent, None, boost.respeller)
        return Transcript(
            join_words(words), words, length / SAMPLE_RATE, language or request.language, boost.warnings
        )

    def close(self) -> None:
        self.closed = True
        self._fail_all(RecognizerClosed())
        with self._pool_lock:
            if self._pool:
                self._pool.close()
        for readers in (self.readers, *self._long_readers):
            readers.close(wait_seconds=0.1)
        self.scheduler.close()
        self.finisher.close()

    def _fail_all(self, error: BaseException) -> None:
        for work in self.at_work.copy():
            work.fail(error)
