"""The words of the text and those that were heard, in forms that can be compared."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from tachy.labels import Labeller
from tachy.transcript import UNSPACED_SCRIPTS
from tachy_engines.vocabulary import Vocabulary

_MAX_WORD_TOKENS = 200
_UNSPACED_LETTER = re.compile(rf"(?=\w)[{UNSPACED_SCRIPTS}]")
_WORD = re.compile(rf"[^\w\s]*{_UNSPACED_LETTER.pattern}[^\w\s]*|(?:(?!{_UNSPACED_LETTER.pattern})\S)+")


@dataclass(slots=True)
class WrittenWord:
    text: str
    key: str
    """Empty for bare punctuation."""
    tokens: list[int]
    """Empty if the model cannot spell it."""


@dataclass(slots=True)
class HeardWord:
    key: str
    tokens: list[int]
    first_frame: int
    last_frame: int


def comparable(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def written_words(text: str, vocabulary: Vocabulary) -> list[WrittenWord]:
    labeller, shouted = Labeller(vocabulary), text.isupper()

    @cache
    def tokens_of(word: str) -> list[int]:
        tokens = labeller.tokens(word.lower() if shouted else word) or []
        if _UNSPACED_LETTER.search(word):
            tokens = [token for token in tokens if vocabulary.surfaces[token] != " "]
        return tokens[:_MAX_WORD_TOKENS] if comparable(word) else []

    return [WrittenWord(word, comparable(word), tokens_of(word)) for word in _WORD.findall(text)]


def heard_words(tokens: Iterable[tuple[int, int]], vocabulary: Vocabulary) -> list[HeardWord]:
    """From tokens and their frames. A space belongs to the word after it, but gives it no time."""
    words: list[HeardWord] = []
    space: list[int] = []
    for token, frame in tokens:
        surface = vocabulary.surfaces[token]
        key = comparable(surface)
        if surface.isspace():
            space = [token]
            continue
        if key and (space or not words or vocabulary.starts_word[token] or _UNSPACED_LETTER.match(surface)):
            words.append(HeardWord("", [], frame, frame))
        if words:
            words[-1].key += key
            words[-1].tokens += [*space, token]
            words[-1].last_frame = frame
        space = []
    return words
