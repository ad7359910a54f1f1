"""What the filters that rewrite words have in common."""

from collections.abc import Callable
from typing import TypeVar

from tachy.text.transcript import SEGMENT_PAUSE_SECONDS, Word

MARKS = (
    ".,;:!?\"'()[]{}-\u2026\u2013\u2014\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb\u2039\u203a\u00a1\u00bf"
    "\u00b7\u037e\u060c\u061b\u061f\u0964\u3001\u3002\u300c\u300d\uff01\uff0c\uff1a\uff1b\uff1f"
)
"""Punctuation that is not spoken, unlike the signs in "$5", "5%" and "C++"."""
REMEMBERED_WORDS = 50_000

Meaning = TypeVar("Meaning")


class Glossary(dict[str, Meaning]):
    """What each word means to a filter. Most mean nothing, and cost one look-up once they have been seen."""

    def __init__(self, meaning_of: Callable[[str], Meaning]) -> None:
        self._meaning_of = meaning_of

    def __missing__(self, text: str) -> Meaning:
        if len(self) >= REMEMBERED_WORDS:
            self.clear()
        meaning = self._meaning_of(text)
        if sum(map(str.isdigit, text)) < 3:  # A card number must not outlive its request.
            self[text] = meaning
        return meaning


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def split_marks(text: str) -> tuple[str, str, str]:
    """The marks before a word, the word, and the marks after it."""
    rest = text.lstrip(MARKS)
    core = rest.rstrip(MARKS)
    return text[: len(text) - len(rest)], core, rest[len(core) :]


def folded(text: str) -> str:
    return text.casefold().replace("\u2019", "'").replace("\u02bc", "'")


def plain(text: str) -> str:
    return folded(text.strip(MARKS))


def runs_on(word: Word, next_start: float, pause: float = SEGMENT_PAUSE_SECONDS) -> bool:
    """No filter joins words across a pause, so a stream need not wait past one."""
    gap = next_start - word[2]
    return gap < pause - 0.001 or round(gap, 3) < pause
