"""Numbers in languages other than English: whole numbers, decimals and runs of digits."""

from tachy.filters.figures.cardinals import (
    Language,
    cardinal,
    decimals,
    digit_run,
    is_scale,
    value_of,
    without_scale,
)
from tachy.filters.figures.phrase import Phrase, Reading
from tachy.filters.number_words import PER_CENT

_ALSO_WORDS = {"fr": ("neuf",), "it": ("sei", "venti"), "de": ("null",)}
"""New, you are, winds, and none at all. By themselves they stay."""
_SAYINGS = PER_CENT | {("grazie", "mille"), ("gib", "acht"), ("außer", "acht")}


def read_plain(phrase: Phrase, language: Language) -> Reading | None:
    if is_scale(phrase[0], language) or (phrase.before(), phrase[0]) in _SAYINGS:
        return None
    end, digits = digit_run(phrase, 0, language)
    if (len(digits) >= 3 and digits.strip("1")) or (len(digits) == 2 and digits[0] == "0"):
        return Reading(end, digits)
    if not (number := cardinal(phrase, 0, language)):
        return None
    end, fraction = decimals(phrase, number.end, language)
    if fraction:
        return Reading(end, f"{number.value}{fraction}")
    number = without_scale(phrase, number, language)
    if number.value == 1:  # It is the article too.
        return None
    if number.end == 1 and (phrase[0] in _ALSO_WORDS.get(language.code, ()) or phrase.is_name()):
        beside = phrase.before().rstrip(","), phrase[2] if phrase[1] == "," else phrase[1]
        if not any((value_of(word, language.code) or 0) > 1 for word in beside):
            return None
    return None if phrase.hyphen_before(number.end) else Reading(number.end, str(number.value))
