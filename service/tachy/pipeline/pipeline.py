"""What recordings and streams share: a clip to the scheduler, its tokens to words, and the threads."""

import threading
from functools import lru_cache, partial
from itertools import cycle
from typing import NamedTuple, Protocol

from tachy.audio.errors import ModelOverflow
from tachy.audio.process_pool import DecoderPool
from tachy.audio.silence import audible_span, mean_square
from tachy.boosting.booster import Booster
from tachy.pipeline.request import DEFAULT_OPTIONS, NO_SPEAKER_HEAD, PreparedRequest, RequestOptions
from tachy.scheduler import AnyScheduler, Priority
from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.interface import RecognizerClosed
from tachy.system.threads import ThreadPool, usable_cores
from tachy.text.detokenize import Alphabet, Speller, ending_by
from tachy.text.languages import ModelLanguages
from tachy.text.transcript import Word
from tachy_engines.backend import NO_TOKENS, Clip, Tokens
from tachy_engines.checkpoints.checkpoint import DEFAULT_MODEL, Checkpoint
from tachy_engines.config import SAMPLE_RATE, ConformerConfig
from tachy_engines.errors import ModelError, OptionError

CACHED_REQUESTS = 8
LABELLERS = 2
NUDGE_SECONDS = 0.03
"""In fp16 a rare clip overflows. It is heard once more from this much later, before anything fails."""


class Failable(Protocol):
    """A job or a stream."""

    def fail(self, error: BaseException) -> None: ...


class Sent(NamedTuple):
    """A clip on its way through the model. `start` and `end` are samples of the recording.

    Silence is not sent: it has no length, and its tokens are there at once.
    """

    tokens: ClipFuture
    start: int
    end: int

    def result(self) -> Tokens:
        try:
            return self.tokens.result()
        except ModelError as error:
            raise ModelOverflow(*error.args) from None


class Pipeline:
    def __init__(
        self, checkpoint: Checkpoint, scheduler: AnyScheduler, labels_speakers: bool = False
    ) -> None:
        encoder = checkpoint.config.encoder
        self.scheduler, self.labels_speakers = scheduler, labels_speakers
        self.alphabet = Alphabet(checkpoint.vocabulary, encoder.frame_samples)
        self.max_symbols = checkpoint.config.head.max_symbols
        self.booster = Booster(checkpoint.vocabulary, takes_prompt=bool(checkpoint.config.prompts))
        self.readers = ThreadPool(min(max(usable_cores(), 4), 16), "tachy-reader")
        """They decode and cut audio."""
        self._long_readers = [ThreadPool(1, "tachy-long-reader") for _ in range(self.readers.count)]
        self.long_readers = cycle(self._long_readers)
        """After its first piece a recording stays on one of these. malloc keeps a heap for each thread, and
        a recording that wandered among them would leave every one at its own peak."""
        self.finisher = ThreadPool(1, "tachy-finisher")
        """It turns tokens into results, so that neither the device nor a slow file holds them up."""
        self.long_work = threading.Lock()
        """Held to cut a long recording, and to check and join its words. Both are many short NumPy calls,
        and each call would hand the GIL to any thread that waits for it. So they wait here instead."""
        self.labellers = ThreadPool(LABELLERS, "tachy-labeller")
        """They find the speakers of long recordings, which may take seconds."""
        self.needs_processes = not scheduler.uses_host_cores and usable_cores() >= 4
        """Whether threads could not feed the device, and there are cores for more."""
        processes = min(usable_cores() * 3 // 4, 24) if self.needs_processes else 0
        self.decoders = DecoderPool(processes, scheduler.max_clip_samples)
        self.at_work: dict[Failable, None] = {}
        self.closed, self._closing = False, threading.Lock()
        self.languages = ModelLanguages(checkpoint)
        self._prepared = lru_cache(CACHED_REQUESTS)(partial(PreparedRequest, self.languages, self.booster))
        self._default = self._prepared(DEFAULT_OPTIONS)
        self._normalizes = not isinstance(encoder, ConformerConfig) or encoder.mel.normalize
        scheduler.on_failure(self._fail_all)

    def prepare(self, options: RequestOptions) -> PreparedRequest:
        if self.closed:
            raise RecognizerClosed
        if options.speakers and not self.labels_speakers:
            raise OptionError(
                f"speakers cannot be given: {NO_SPEAKER_HEAD}. Leave it out, or use {DEFAULT_MODEL}."
            )
        return self._default if options is DEFAULT_OPTIONS else self._prepared(options)

    def send(self, clip: Clip, priority: Priority, start: int = 0, power: float | None = None) -> Sent:
        """`power` is the samples' mean square, where it is known."""
        samples = clip.samples
        span = audible_span(samples, mean_square(samples) if power is None else power, self._normalizes)
        if span is None:
            silence = ClipFuture()
            silence.set_result(NO_TOKENS)
            return Sent(silence, start, start)
        first, end = span
        if end - first < len(samples):
            clip = Clip(samples[first:end], clip.phrases, clip.prompt, clip.voices)
        return Sent(self.scheduler.submit(clip, priority), start + first, start + end)

    def split(self, tokens: Tokens, sent: Sent, sample: float) -> tuple[Tokens, Tokens]:
        """A clip's tokens before a sample of the recording, and the rest."""
        count = tokens.frames.searchsorted((sample - sent.start) / self.alphabet.frame_samples)
        return Tokens._make(part[:count] for part in tokens), Tokens._make(part[count:] for part in tokens)

    def spell(self, tokens: Tokens, sent: Sent, channel: int | None) -> tuple[list[Word], str | None]:
        speller = Speller(self.alphabet, sent.start, channel)
        words = speller.spell_all(tokens)
        return ending_by(sent.end / SAMPLE_RATE, words), speller.language

    def close(self) -> None:
        if not self._closing.acquire(blocking=False):
            return
        self.closed = True
        self._fail_all(RecognizerClosed())
        self.decoders.close()
        for readers in (self.readers, self.labellers, *self._long_readers):
            readers.close(wait_seconds=0.1)
        self.scheduler.close()
        self.finisher.close()

    def _fail_all(self, error: BaseException) -> None:
        for work in self.at_work.copy():
            work.fail(error)
