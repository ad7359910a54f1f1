"""Joining the words of a channel's pieces, in their order."""

from tachy.audio.cutting import Piece
from tachy.text.joints import cased_after
from tachy.text.stitching import stitch, stitch_at_pause
from tachy.text.transcript import Word
from tachy_engines.config import SAMPLE_RATE


class Joiner:
    """It holds back the words in an overlap, which the next piece may change."""

    def __init__(self, across_pauses: bool) -> None:
        self._across_pauses = across_pauses
        self._given: list[Word] = []
        """The latest final words, which decide the case of the next."""
        self._written: set[str] = set()
        """All its words so far. One that has been written small is no name."""
        self._held: list[Word] = []
        self._overlap = (0.0, 0.0)
        self._at_pause = True
        self._stump: Word | None = None

    def add(self, piece: Piece, words: list[Word], last: bool, stump: Word | None) -> list[Word]:
        """Give the words that are now final. `stump` is what precedes the cut of a number that spans it."""
        earlier, given = self._given + self._held, len(self._given)
        self._written.update([word.word for word in words])
        if not self._at_pause:
            words = stitch(earlier, words, *self._overlap)[given:]
        elif self._across_pauses and self._overlap[0] < self._overlap[1]:
            words = stitch_at_pause(earlier, words, *self._overlap, self._stump)[given:]
        elif self._across_pauses and earlier and words:
            words = [cased_after(earlier, words[0], self._written), *words[1:]]
        end = piece.start + len(piece.samples)
        self._overlap = ((end - piece.overlap) / SAMPLE_RATE, end / SAMPLE_RATE)
        self._at_pause, self._stump = piece.at_pause, stump
        final = (
            len(words) if last or not piece.overlap else sum(word.end <= self._overlap[0] for word in words)
        )
        words, self._held = words[:final], words[final:]
        self._given = words or self._given
        return words
