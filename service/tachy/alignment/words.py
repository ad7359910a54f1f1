"""The words of the text and those that were heard, in forms that can be compared."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from tachy.text.tokenize import Labeller
from tachy.text.transcript import UNSPACED_SCRIPTS
from tachy_engines.vocabulary import FINAL_SIGMA, Vocabulary

_MAX_WORD_TOKENS = 200
_CONTROLS = re.compile(r"(?!\s)[\x00-\x1f\x7f-\x9f]")
"""They are no part of a word, and a terminal would obey them."""
_UNSPACED_LETTER = re.compile(rf"(?=\w)[{UNSPACED_SCRIPTS}]")
_WORD = re.compile(rf"[^\w\s]*{_UNSPACED_LETTER.pattern}[^\w\s]*|(?:(?!{_UNSPACED_LETTER.pattern})\S)+")


@dataclass(slots=True)
class WrittenWord:
    text: str
    key: str
    """Empty for bare punctuation."""
    tokens: list[int]
    """Empty if the model cannot spell it."""
    opens: bool = False
    """Whether it is bare punctuation that belongs with the words after it."""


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

    words: list[WrittenWord] = []
    for line in text.splitlines():
        previous = ""
        for word in _WORD.findall(_CONTROLS.sub("", line)):
            if any(map(str.isprintable, word)):
                # Such a model writes the unknown token for it, or nothing. Neither is in a heard word's key.
                spelt = word.replace(FINAL_SIGMA, "") if vocabulary.lacks_final_sigma else word
                key = comparable(spelt)
                words.append(WrittenWord(word, key, tokens_of(spelt), not key and _opens(word, previous)))
                previous = word
    return words


def _opens(mark: str, previous: str) -> bool:
    """An opening bracket or quote, a new speaker's dash, or a mark that starts its line."""
    category = unicodedata.category(mark[0])
    if not previous:
        return category not in ("Pe", "Pf")
    return category in ("Ps", "Pi") or (category == "Pd" and previous[-1] in ".?!\u2026")


def heard_words(tokens: Iterable[tuple[int, int]], vocabulary: Vocabulary) -> list[HeardWord]:
    """From tokens and frames. A space or an opening mark belongs to the next word, but gives it no time."""
    words: list[HeardWord] = []
    opening: list[int] = []
    for token, frame in tokens:
        surface = vocabulary.surfaces[token]
        key = comparable(surface)
        if surface.isspace():
            opening = [token]
            continue
        opens = surface.strip() not in vocabulary.closing_marks and token != vocabulary.unknown
        if not key and opens and (opening or vocabulary.starts_word[token]):
            opening.append(token)
            continue
        if key and (opening or not words or vocabulary.starts_word[token] or _UNSPACED_LETTER.match(surface)):
            words.append(HeardWord("", [], frame, frame))
        if words:
            words[-1].key += key
            words[-1].tokens += [*opening, token]
            words[-1].last_frame = frame
        opening = []
    return words
