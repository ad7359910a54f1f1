"""English ordinals, which dates are made of too."""

import re
from functools import lru_cache

from text_to_num import alpha2digit

from tachy.filters.figures import english_words as words
from tachy.filters.figures.cardinals import ENGLISH, cardinal, value_of
from tachy.filters.figures.phrase import Phrase, Reading

_FIGURES = re.compile(r"\d+(st|nd|rd|th)")
_ALSO_WORDS = ("1st", "2nd", "3rd")


def is_ordinal(word: str) -> bool:
    return word.endswith(("first", "second", "third", "th")) and word.isalpha() and bool(_in_figures(word))


def is_also_a_word(word: str) -> bool:
    return is_ordinal(word) and _in_figures(word) in _ALSO_WORDS


@lru_cache(1024)
def _in_figures(text: str) -> str | None:
    figures = alpha2digit(text, "en", 0)
    return figures if _FIGURES.fullmatch(figures) else None


def ordinal(phrase: Phrase, start: int) -> Reading | None:
    end = number.end if (number := cardinal(phrase, start, ENGLISH)) else start
    if number and phrase[end] == "and" and (value_of(phrase[end - 1], "en") or 0) >= 100:
        end += 1
    if not is_ordinal(phrase[end]):
        return None
    figures = _in_figures(" ".join(phrase[n] for n in range(start, end + 1)))
    return Reading(end + 1, figures) if figures else None


def read_ordinal(phrase: Phrase) -> Reading | None:
    if not (found := ordinal(phrase, 0)):
        return None
    end, before = found.end, phrase.before()
    if _is_in_date(phrase, found) or phrase[end] in words.RANKED:
        return found
    if phrase[end - 1] == "second" and end > 1 and before in ("a", "an"):  # "A thirty second break"
        return None
    is_fraction = before in ("a", "an") or (phrase[0] == "one" and phrase[end] == "of")
    if found.text in _ALSO_WORDS or is_fraction or (end == 1 and phrase.is_name()):
        return Reading(end, None)
    return found


def _is_in_date(phrase: Phrase, found: Reading) -> bool:
    if phrase[found.end] == "of" and phrase[found.end + 1] in words.MONTHS:
        return True
    distance = 2 if phrase.before() == "the" else 1
    month = phrase.before(distance)
    if month in ("may", "march") and found.text in _ALSO_WORDS[:2]:  # "You may first"
        return phrase.earlier(distance)[0].word.istitle()
    return month in words.MONTHS
