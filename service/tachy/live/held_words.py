"""Respelling a stream's words before they settle, with the same result as for a file."""

from tachy.boosting.respelling import Respeller, may_join
from tachy.text.transcript import Word


class HeldWords:
    """Keeps the last settled words tentative while they may still make one phrase with the next."""

    def __init__(self, respeller: Respeller) -> None:
        self._respeller = respeller
        self._held: list[Word] = []

    def respell(
        self, settled: list[Word], tentative: list[Word], attached: bool
    ) -> tuple[list[Word], list[Word]]:
        """With `attached`, the first word is the rest of one that is final, and is left as it is."""
        words = self._held + settled
        if attached and not words:
            return [], tentative[:1] + self._respeller.respell(tentative[1:])
        rest, words = words[:attached], words[attached:]
        ready, following = len(words), tentative[0] if tentative else None
        while following and ready > max(len(words) - self._respeller.longest_run + 1, 0):
            if not may_join(words[ready - 1], following):
                break
            ready -= 1
            following = words[ready]
        done, used = self._respeller.respell_first(words, ready)
        self._held = words[used:]
        return rest + done, self._respeller.respell(self._held + tentative)

    def clear(self) -> None:
        self._held = []
