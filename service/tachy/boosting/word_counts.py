"""How common a model's words are. For English, pyspellchecker's counts from film subtitles say."""

import re
import string
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from tachy_engines.vocabulary import Vocabulary

COMMON_COUNT = 200

_BRITISH = re.compile(
    r"(?<=..o)u(?=r)|(?<=..l)l(?=ed|ing|er|ous)|(?<=..[iy])s(?=e|ing|ation)|(?<=.[bt])re(?=s?$)"
)
_AMERICAN = {"u": "", "l": "", "s": "z", "re": "er"}


class Language:
    """One that we have no counts for: any word may be a real one, and a fairly common one."""

    has_counts = False

    def count(self, word: str) -> int:
        """Of a lower-case word, among 1.6 billion."""
        return 1000

    def share_starting(self, letters: str) -> float:
        """Of running words, those that start with these letters."""
        return 10.0 ** -len(letters)

    def seldom_starts(self, letters: str) -> bool:
        """Whether a word that has got this far is unlikely to go on, by inflection or as another word."""
        return False

    def may_follow(self, words: Sequence[str]) -> bool:
        """Whether the counts hold for a word that follows these."""
        return False


@cache
def _english_counts() -> tuple[dict[str, int], list[str], list[int]]:
    """Also the words in order, and the sum of the counts before each."""
    from spellchecker import SpellChecker

    counts: dict[str, int] = SpellChecker("en").word_frequency.dictionary
    words = sorted(counts)
    return counts, words, [0, *accumulate(map(counts.__getitem__, words))]


class English(Language):
    has_counts = True

    def __init__(self) -> None:
        self._counts, self._words, self._before = _english_counts()

    def count(self, word: str) -> int:
        word, counts = word.removesuffix("'s"), self._counts
        return counts.get(word) or counts.get(_BRITISH.sub(lambda match: _AMERICAN[match[0]], word), 0)

    def share_starting(self, letters: str) -> float:
        first = bisect_left(self._words, letters)
        end = bisect_left(self._words, letters + "\uffff", first)
        return (self._before[end] - self._before[first]) / self._before[-1]

    def seldom_starts(self, letters: str) -> bool:
        return self.share_starting(letters) < 1e-5

    def may_follow(self, words: Sequence[str]) -> bool:
        return True


class PerhapsEnglish(English):
    """For a model of many languages. Most words of the others would pass for misspelt English."""

    def may_follow(self, words: Sequence[str]) -> bool:
        counts = [self.count(word.strip(string.punctuation).lower()) for word in words]
        return sum(count >= COMMON_COUNT for count in counts) > 2 / 3 * len(counts)


def language_of(vocabulary: Vocabulary, given: str | None = None) -> Language:
    """English if nine in ten of its longer first pieces start English words, or it has only ASCII letters."""
    texts = [surface.lower() for surface in vocabulary.surfaces]
    starts = [text[1:] for text in texts if len(text) > 3 and text[0] == " " and text[1:].isalpha()]
    if not starts:
        return English() if all(map(str.isascii, texts)) else Language()
    english = English()
    if sum(english.share_starting(start) > 0 for start in starts) >= 0.9 * len(starts):
        return english
    # A given `en` is no proof, as clients send it unasked.
    return PerhapsEnglish() if given in (None, "en") and {"the", "and"} <= set(starts) else Language()
