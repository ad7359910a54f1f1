"""How common a model's words are. For English, pyspellchecker's counts from film subtitles say."""

import re
from bisect import bisect_left
from functools import cache
from itertools import accumulate

from tachy_engines.vocabulary import Vocabulary

_BRITISH = re.compile(
    r"(?<=..o)u(?=r)|(?<=..l)l(?=ed|ing|er|ous)|(?<=..[iy])s(?=e|ing|ation)|(?<=.[bt])re(?=s?$)"
)
_AMERICAN = {"u": "", "l": "", "s": "z", "re": "er"}


class Language:
    """One that we have no counts for: any word may be a real one, and a fairly common one."""

    def count(self, word: str) -> int:
        """Of a lower-case word, among 1.6 billion."""
        return 1000

    def share_starting(self, letters: str) -> float:
        """Of running words, those that start with these letters."""
        return 10.0 ** -len(letters)


class English(Language):
    def __init__(self) -> None:
        from spellchecker import SpellChecker

        self._counts: dict[str, int] = SpellChecker("en").word_frequency.dictionary
        self._words = sorted(self._counts)
        self._before = [0, *accumulate(map(self._counts.__getitem__, self._words))]

    def count(self, word: str) -> int:
        word, counts = word.removesuffix("'s"), self._counts
        return counts.get(word) or counts.get(_BRITISH.sub(lambda match: _AMERICAN[match[0]], word), 0)

    def share_starting(self, letters: str) -> float:
        first = bisect_left(self._words, letters)
        end = bisect_left(self._words, letters + "\uffff", first)
        return (self._before[end] - self._before[first]) / self._before[-1]


_english = cache(English)


def language_of(vocabulary: Vocabulary) -> Language:
    """English if nine in ten of its longer first pieces start English words, or it has only ASCII letters."""
    texts = [surface.lower() for surface in vocabulary.surfaces]
    starts = [text[1:] for text in texts if len(text) > 3 and text[0] == " " and text[1:].isalpha()]
    if not starts:
        return _english() if all(map(str.isascii, texts)) else Language()
    known = sum(_english().share_starting(start) > 0 for start in starts)
    return _english() if known >= 0.9 * len(starts) else Language()
