"""How well a subtitle breaks between two words, going by punctuation, pauses and the small words."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from tachy.text.transcript import SEGMENT_PAUSE_SECONDS, Word, is_abbreviation

# What a break costs, from the best place to the worst.
AT_PUNCTUATION = 0.0
AT_PAUSE = 1.0
BEFORE_CLAUSE = 3.0
BEFORE_PHRASE = 6.0
ANYWHERE = 9.0
AFTER_LEANING_WORD = 14.0
INSIDE_NAME = AFTER_CONJUNCTION = 20.0
INSIDE_PHRASE = 80.0
"""After an article or a preposition, or in a number: worse than any extra cue."""
BESIDE_MARK = 120.0
"""It would part a mark that stands alone from its word."""

_LONGEST_LOOKED_UP = 42
_CLAUSE_END = re.compile(r"[,;:.?!\u2026\u2013\u2014\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f)]\W*$|^-+$")
_CLOSING_MARK = re.compile(r"[,;:.?!%\u2026\u2013\u2014)\]\u201d\u00bb]+")
_OPENING_MARK = re.compile(r"[(\[\u00a1\u00bf\u00ab\u201e\u201c]+")
_OUTER_MARKS = re.compile(r"^\W+|\W+$")
_FIGURES_OR_SIGN = re.compile(r"\d|^[$\u00a3\u20ac]\W*$")


class FunctionWords(NamedTuple):
    """One language's entry in function_words.toml."""

    determiners: frozenset[str] = frozenset()
    prepositions: frozenset[str] = frozenset()
    conjunctions: frozenset[str] = frozenset()
    leaning: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    units: frozenset[str] = frozenset()
    joiners: frozenset[str] = frozenset()


class BreakCosts:
    """For the sentences of one transcript.

    A sentence goes by the language whose small words are commonest in it and in the transcript. So it may
    be in another language than the rest, and none has to be named or detected.
    """

    def __init__(self, words: Sequence[Word]) -> None:
        self._shares = _shares([_bare(word) for word in words])

    def between(self, sentence: Sequence[Word]) -> list[float]:
        """The cost of a break after each word but the last."""
        if len(sentence) == 1:
            return []
        bare = [_bare(word) for word in sentence]
        shares = _shares(bare) + self._shares
        small = function_words()[shares.most_common(1)[0][0]] if shares else FunctionWords()
        in_number = _in_number(sentence, bare, small)
        costs = []
        for index, (word, following) in enumerate(pairwise(sentence)):
            numbers = in_number[index] and (in_number[index + 1] or bare[index + 1] in small.units)
            if _CLOSING_MARK.fullmatch(following.word) or _OPENING_MARK.fullmatch(word.word):
                costs.append(BESIDE_MARK)
            elif _CLAUSE_END.search(word.word) and not is_abbreviation(word, following):
                costs.append(ANYWHERE if numbers else AT_PUNCTUATION)  # "March 3, 2025"
            elif numbers or bare[index] in small.determiners or bare[index] in small.prepositions:
                costs.append(INSIDE_PHRASE)
            elif word.word[0].isupper() and following.word[0].isupper() and index:
                costs.append(INSIDE_NAME)
            elif bare[index] in small.conjunctions:
                costs.append(AFTER_CONJUNCTION)
            elif bare[index] in small.leaning:
                costs.append(AFTER_LEANING_WORD)
            elif round(following.start - word.end, 3) >= SEGMENT_PAUSE_SECONDS:
                costs.append(AT_PAUSE)
            elif bare[index + 1] in small.conjunctions:
                costs.append(BEFORE_CLAUSE)
            elif bare[index + 1] in small.prepositions:
                costs.append(BEFORE_PHRASE)
            else:
                costs.append(AFTER_LEANING_WORD if in_number[index] else ANYWHERE)  # "25 employees"
        return costs


def _bare(word: Word) -> str:
    text = word.word[:_LONGEST_LOOKED_UP].lower()
    return text if text.isalpha() else _OUTER_MARKS.sub("", text.replace("\u2019", "'"))


def _in_number(sentence: Sequence[Word], bare: Sequence[str], small: FunctionWords) -> list[bool]:
    counted = [
        small.numbers.issuperset(text.split("-")) or bool(_FIGURES_OR_SIGN.search(word.word))
        for word, text in zip(sentence, bare, strict=True)
    ]
    joined = (
        before and after and text in small.joiners
        for before, text, after in zip([False, *counted], bare, [*counted[1:], False], strict=False)
    )
    return [own or between for own, between in zip(counted, joined, strict=True)]


def _shares(bare: Sequence[str]) -> Counter[str]:
    """For each language, the share of these words that are among its small ones."""
    languages_of = _languages_of_words()
    counts = Counter(language for word in bare for language in languages_of.get(word, ()))
    return Counter({language: count / len(bare) for language, count in counts.items()})


@cache
def function_words() -> dict[str, FunctionWords]:
    listed = tomllib.loads(files(__package__).joinpath("function_words.toml").read_text("utf-8"))
    return {
        language: FunctionWords(**{kind: frozenset(words.split()) for kind, words in kinds.items()})
        for language, kinds in listed.items()
    }


@cache
def _languages_of_words() -> dict[str, list[str]]:
    languages: dict[str, list[str]] = {}
    for language, small in function_words().items():
        for word in frozenset().union(*small):
            languages.setdefault(word, []).append(language)
    return languages
