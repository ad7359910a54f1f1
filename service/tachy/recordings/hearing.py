"""One channel of a recording, from its pieces to their final words. Every route goes through here."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from tachy.audio.cutting import Piece
from tachy.audio.errors import ModelOverflow
from tachy.pipeline.pipeline import NUDGE_SECONDS, Pipeline, Sent
from tachy.pipeline.repeats import without_runaways
from tachy.pipeline.request import PreparedRequest
from tachy.recordings.joining import Joiner
from tachy.recordings.labelling import ChannelVoices
from tachy.recordings.second_hearing import Review, Span, needs_review, review
from tachy.recordings.wordless import WordlessSpeech
from tachy.scheduler import Priority
from tachy.text.transcript import Word
from tachy_engines.backend import Clip, Samples, Tokens
from tachy_engines.config import SAMPLE_RATE


class PendingPiece:
    """Most are heard once. One under review goes to the model again, as rounds of clips."""

    awaited = 1
    nudged = False
    review: Review | None = None
    words: list[Word] | None = None
    """Set when its last round is over."""
    stump: Word | None = None
    wordless: Sequence[Span] = ()
    first_hearing: tuple[Tokens, int] | None = None
    """With its start, if it has the voices. Second hearings have noise added, so their words use it too."""

    def __init__(self, piece: Piece, priority: Priority, sent: Sent) -> None:
        self.piece, self.priority, self.clips = piece, priority, [sent]


class ChannelHearing:
    """A piece stays in `pending`, with its samples, until its words are final.

    One thread may `add` while another is in `next_words`. `on_heard` is called, on any thread, whenever
    a clip is back from the model, and its owner answers with `next_words` until it gets None.
    """

    _joiner: Joiner | None = None
    _wordless: WordlessSpeech | None = None
    voices: ChannelVoices | None = None
    open_from = 0
    """With `voices`, the sample at which the latest piece with final words starts."""
    _voices_since = 0

    def __init__(
        self,
        pipeline: Pipeline,
        request: PreparedRequest,
        channel: int | None,
        on_heard: Callable[[object], None],
    ) -> None:
        self.pending: deque[PendingPiece] = deque()
        self.length: int | None = None
        """In samples. Known once the last piece has been added."""
        self.language: str | None = None
        """The one that the model has named for most words."""
        self._pipeline, self._request, self._channel, self._on_heard = pipeline, request, channel, on_heard
        self._again = request.options.second_hearings
        self._words_by_language: dict[str, int] = {}
        self._heard: list[PendingPiece] = []
        """A piece for each of its clips that is back."""
        if request.options.speakers:
            self.voices = ChannelVoices(pipeline.alphabet.frame_samples)

    @property
    def finished(self) -> bool:
        return self.length is not None and not self.pending

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._wordless.warnings(self._channel) if self._wordless else ()

    def add(self, piece: Piece, priority: Priority, last: bool, power: float | None = None) -> None:
        sent = self._send(piece.samples, piece.start, priority, self.voices is not None, power)
        pending = PendingPiece(piece, priority, sent)
        self.pending.append(pending)
        if last:
            self.length = piece.start + len(piece.samples)
        sent.tokens.add_done_callback(partial(self._note, pending))

    def next_words(self) -> list[Word] | None:
        """The words that the first pending piece makes final, or None while it is still being heard."""
        heard = self._heard
        while heard:  # Later pieces move on too, so that their second hearings share batches.
            one = heard.pop()
            one.awaited -= 1
            if not one.awaited:
                self._end_round(one)
        if not self.pending or (words := self.pending[0].words) is None:
            return None
        return self._joined(self.pending.popleft(), words)

    def cancel(self) -> None:
        for pending in self.pending.copy():
            clips, pending.clips = pending.clips, []  # Their callbacks point back at the piece.
            for sent in clips:
                sent.tokens.cancel()

    def _send(
        self, samples: Samples, start: int, priority: Priority, voices: bool, power: float | None = None
    ) -> Sent:
        clip = Clip(samples, self._request.phrases, self._request.prompt, voices)
        return self._pipeline.send(clip, priority, start, power)

    def _note(self, pending: PendingPiece, future: object) -> None:
        self._heard.append(pending)
        self._on_heard(future)

    def _end_round(self, pending: PendingPiece) -> None:
        clips, pending.clips = pending.clips, []
        if not clips:  # Cancelled.
            return
        if pending.review:
            self._continue_review(pending, pending.review, [self._words_if_any(sent) for sent in clips])
            return
        piece, sent = pending.piece, clips[0]
        try:
            words = self._words(sent)
        except ModelOverflow:
            if pending.nudged:
                raise
            pending.nudged, start = True, sent.start + round(NUDGE_SECONDS * SAMPLE_RATE)
            self._start_round(pending, [(piece.samples[start - piece.start : sent.end - piece.start], start)])
            return
        if self.voices:
            pending.first_hearing = sent.result(), sent.start
        if self._again and sent.end > sent.start:
            if piece.overlap:
                pending.stump = self._stump(piece, sent, words)
            if needs_review(words, sent.start / SAMPLE_RATE, sent.end / SAMPLE_RATE, piece.is_whole):
                pending.review = review(piece, words, self._pipeline.scheduler.max_clip_samples)
                self._continue_review(pending, pending.review, None)
                return
        pending.words = words

    def _continue_review(self, pending: PendingPiece, steps: Review, heard: list[list[Word]] | None) -> None:
        try:
            wanted = next(steps) if heard is None else steps.send(heard)
        except StopIteration as end:
            pending.words, pending.wordless = end.value
            return
        self._start_round(pending, [(clip.samples, clip.start) for clip in wanted])

    def _start_round(self, pending: PendingPiece, clips: list[tuple[Samples, int]]) -> None:
        voices = self.voices is not None and pending.first_hearing is None
        pending.clips = [self._send(samples, start, pending.priority, voices) for samples, start in clips]
        pending.awaited = len(clips)
        for sent in pending.clips:
            sent.tokens.add_done_callback(partial(self._note, pending))

    def _words_if_any(self, sent: Sent) -> list[Word]:
        """A second hearing that overflows is one more that gave nothing."""
        try:
            return self._words(sent)
        except ModelOverflow:
            return []

    def _words(self, sent: Sent) -> list[Word]:
        tokens = sent.result()
        if self._again:
            tokens = without_runaways(tokens, self._pipeline.max_symbols)
        words, language = self._pipeline.spell(tokens, sent, self._channel)
        if language:
            counts = self._words_by_language
            counts[language] = counts.get(language, 0) + len(words)
            self.language = max(counts, key=counts.__getitem__)
        return words

    def _stump(self, piece: Piece, sent: Sent, words: list[Word]) -> Word | None:
        """Figures that were said with pauses between them are one word, so a cut can fall inside it."""
        cut = piece.start + len(piece.samples) - piece.overlap
        seconds = cut / SAMPLE_RATE
        spanning = "".join([word.word for word in words if word.start < seconds < word.end])
        if not any(map(str.isdigit, spanning)):
            return None
        early, _ = self._pipeline.split(sent.result(), sent, cut)
        before, _ = self._pipeline.spell(early, sent, self._channel)
        return before[-1] if before else None

    def _joined(self, pending: PendingPiece, words: list[Word]) -> list[Word]:
        last = self.finished
        if self.voices and pending.first_hearing:
            piece = pending.piece
            self.voices.track.add(*pending.first_hearing, self._voices_since)
            self.open_from = piece.start
            self._voices_since = piece.start + len(piece.samples) - piece.overlap // 2
        if not last or self._joiner:
            self._joiner = self._joiner or Joiner(self._again)
            words = self._joiner.add(pending.piece, words, last, pending.stump)
        if pending.wordless:
            self._wordless = self._wordless or WordlessSpeech()
            self._wordless.add(pending.wordless, words)
        return words
