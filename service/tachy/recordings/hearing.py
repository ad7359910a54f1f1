"""One channel of a recording, from its pieces to their final words. Every route goes through here."""

from collections import deque
from collections.abc import Callable

from tachy.audio.cutting import Piece
from tachy.pipeline.pipeline import Pipeline, Sent
from tachy.pipeline.request import PreparedRequest
from tachy.scheduler import Priority
from tachy.text.stitching import stitch
from tachy.text.transcript import Word
from tachy_engines.backend import Clip, Samples
from tachy_engines.config import SAMPLE_RATE


class ChannelHearing:
    """A piece stays in `pending`, with its samples, until its words are final.

    One thread may `add` while another is in `next_words`. `on_heard` is called, on any thread, whenever
    a clip is back from the model, and its owner answers with `next_words` until it gets None.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        request: PreparedRequest,
        channel: int | None,
        on_heard: Callable[[object], None],
    ) -> None:
        self.pending: deque[tuple[Piece, Sent]] = deque()
        self.length: int | None = None
        """In samples. Known once the last piece has been added."""
        self.language: str | None = None
        """The one that the model has named for most words."""
        self._pipeline, self._request, self._channel, self._on_heard = pipeline, request, channel, on_heard
        self._words_by_language: dict[str, int] = {}
        self._overlap: tuple[float, float] | None = None
        self._in_overlap: list[Word] = []

    @property
    def finished(self) -> bool:
        return self.length is not None and not self.pending

    def add(self, piece: Piece, priority: Priority, last: bool, power: float | None = None) -> None:
        sent = self._send(piece.samples, piece.start, priority, power)
        self.pending.append((piece, sent))
        if last:
            self.length = piece.start + len(piece.samples)
        self._watch(sent)

    def next_words(self) -> list[Word] | None:
        """The final words of the first pending piece, or None while it is still being heard."""
        if not self.pending or ((tokens := self.pending[0][1].tokens) and not tokens.done()):
            return None
        piece, sent = self.pending.popleft()
        return self._joined(piece, self._words(sent))

    def cancel(self) -> None:
        for _, sent in self.pending.copy():
            if sent.tokens:
                sent.tokens.cancel()

    def _send(self, samples: Samples, start: int, priority: Priority, power: float | None = None) -> Sent:
        clip = Clip(samples, self._request.phrases, self._request.prompt)
        return self._pipeline.send(clip, priority, start, power)

    def _watch(self, sent: Sent) -> None:
        if sent.tokens is None:
            self._on_heard(None)
        else:
            sent.tokens.add_done_callback(self._on_heard)

    def _words(self, sent: Sent) -> list[Word]:
        words, language = self._pipeline.words(sent, self._channel)
        if language:
            counts = self._words_by_language
            counts[language] = counts.get(language, 0) + len(words)
            self.language = max(counts, key=counts.__getitem__)
        return words

    def _joined(self, piece: Piece, words: list[Word]) -> list[Word]:
        """Stitched to the piece before, and without those that the next piece hears again."""
        if self._overlap:
            words = stitch(self._in_overlap, words, *self._overlap)
            self._overlap = None
        if piece.overlap:
            end = piece.start + len(piece.samples)
            self._overlap = ((end - piece.overlap) / SAMPLE_RATE, end / SAMPLE_RATE)
            certain = sum(word.end <= self._overlap[0] for word in words)
            words, self._in_overlap = words[:certain], words[certain:]
        return words
