"""Whole numbers, decimals and runs of digits, in any language that text2num reads."""

from functools import lru_cache
from typing import NamedTuple

from text_to_num import text2num

from tachy.filters.figures.phrase import Phrase
from tachy.filters.number_words import values_of
from tachy.filters.rewriting import Glossary


class Language(NamedTuple):
    code: str
    conjunction: str
    decimal_word: str
    decimal_mark: str = ","


ENGLISH = Language("en", "and", "point", ".")
LANGUAGES = {
    language.code: language
    for language in (
        ENGLISH,
        Language("de", "und", "komma"),
        Language("fr", "et", "virgule"),
        Language("es", "y", "coma"),
        Language("it", "e", "virgola"),
        Language("pt", "e", "vírgula"),
        Language("nl", "en", "komma"),
    )
}
MILLION = 10**6
_ENGLISH_NOUGHTS = ("oh", "o")
_REPEATS = {"double": 2, "triple": 3}


_SCALE_IN = Glossary(lambda word: [code for code, value in values_of(word).items() if value >= MILLION])


class Number(NamedTuple):
    end: int
    value: int


@lru_cache(4096)
def value_of(word: str, language: str) -> int | None:
    """Of one spelled word."""
    return _parsed(word, language) if language in values_of(word) else None


def _parsed(text: str, language: str) -> int | None:
    try:
        return int(text2num(text, language))
    except ValueError:
        return None


def cardinal(phrase: Phrase, start: int, language: Language) -> Number | None:
    """The longest spelled whole number from `start` on."""
    code, words = language.code, list[str]()
    best: Number | None = None
    at_last_scale: Number | None = None
    end = start
    while True:
        word, last = phrase[end], value_of(words[-1], code) if words else None
        joins = word == language.conjunction and (code != "en" or (last or 0) >= 100)
        if last and (joins or (word == "," and last >= 1000)) and value_of(phrase[end + 1], code):
            words += [word] if joins else []
            end += 1
            word = phrase[end]
        value = value_of(word, code) if word else None
        if value is None:
            return best
        is_digit_run = last in range(1, 10) and value < 10 and language.conjunction not in words
        may_add = value and not is_digit_run
        total = (_parsed(" ".join([*words, word]), code) if may_add else None) if words else value
        if total is None:
            # "Two hundred and three hundred": the three belongs to the next number.
            # And in "eight hundred five five five" all the fives do.
            follows_scale = at_last_scale is not None and at_last_scale.end == end - 1
            return at_last_scale or best if value >= 100 or (is_digit_run and follows_scale) else best
        words.append(word)
        end += 1
        best = Number(end, total)
        if not value:
            return best
        if value >= 100:
            at_last_scale = best


def digit_run(phrase: Phrase, start: int, language: Language) -> tuple[int, str]:
    """Single digits that are read out one after another, and where they end."""
    end, digits = start, ""
    while True:
        repeats = _REPEATS.get(phrase[end], 1) if language is ENGLISH else 1
        place = end + (repeats > 1)
        if language is ENGLISH and phrase[place] in _ENGLISH_NOUGHTS:
            value: int | None = 0
        else:
            value = value_of(phrase[place], language.code)
            if value is not None and value < 10:
                number = cardinal(phrase, place, language)
                value = value if number and number.end == place + 1 else None
        if value is None or value > 9:
            return end, digits
        end, digits = place + 1, digits + str(value) * repeats


def decimals(phrase: Phrase, start: int, language: Language) -> tuple[int, str]:
    """The decimal mark and the digits after it, if they stand at `start`, and where they end."""
    if phrase[start] != language.decimal_word:
        return start, ""
    end, digits = digit_run(phrase, start + 1, language)
    if not digits.strip("0") and (number := cardinal(phrase, end, language)):
        # In "two point five million" the cardinal runs on into the scale, which is not a decimal.
        while (value_of(phrase[number.end - 1], language.code) or 0) >= 1000 and number.end - 1 > end:
            words = " ".join(phrase[n] for n in range(end, number.end - 1))
            number = Number(number.end - 1, _parsed(words, language.code) or 0)
        if 0 < number.value < 1000:
            end, digits = number.end, digits + str(number.value)
    elif (last := value_of(phrase[end], language.code)) and last < 10 and is_scale(phrase[end + 1], language):
        end, digits = end + 1, digits + str(last)
    return (end, language.decimal_mark + digits) if digits else (start, "")


def is_scale(word: str, language: Language) -> bool:
    """Million, billion and so on, which stay words after a short number."""
    return language.code in _SCALE_IN[word]


def without_scale(phrase: Phrase, number: Number, language: Language) -> Number:
    """For "three million", the three."""
    if is_scale(word := phrase[number.end - 1], language) and (scale := value_of(word, language.code)):
        multiple, rest = divmod(number.value, scale)
        if not rest and multiple < 1000:
            return Number(number.end - 1, multiple)
    return number
