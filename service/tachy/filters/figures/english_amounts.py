"""English quantities: counts, decimals, percentages and money."""

import re
from typing import NamedTuple

from tachy.filters.figures import english_words as words
from tachy.filters.figures.cardinals import (
    ENGLISH,
    Number,
    cardinal,
    decimals,
    is_scale,
    value_of,
    without_scale,
)
from tachy.filters.figures.phrase import Phrase, Reading

_WRITTEN = re.compile(r"([$€£¥]?)(\d{1,3}(?:,\d{3})+|\d{1,15})(\.\d+)?", re.ASCII)


class Amount(NamedTuple):
    end: int
    value: int
    fraction: str = ""
    """With its point."""
    scale: str = ""
    """With its space."""
    sign: str = ""
    """Of a currency, if the model wrote one."""


def is_number(word: str) -> bool:
    return word[:1].isdigit() or value_of(word, "en") is not None


def is_unit(word: str) -> bool:
    return word in words.UNITS or word.removesuffix("s") in words.UNITS


def whole_number(phrase: Phrase, start: int) -> Number | None:
    """Spelled, and perhaps with "a" for its first word."""
    if phrase[start] == "a":
        return cardinal(phrase, start + 1, ENGLISH) if phrase[start + 1] in words.SCALES else None
    return cardinal(phrase, start, ENGLISH)


def amount(phrase: Phrase, start: int) -> Amount | None:
    sign = fraction = ""
    if written := _WRITTEN.fullmatch(phrase[start]):
        sign, fraction = written[1], written[3] or ""
        end, value = start + 1, int(written[2].replace(",", ""))
    elif number := whole_number(phrase, start):
        end, value = without_scale(phrase, number, ENGLISH)
    else:
        return None
    if not fraction:
        end, fraction = decimals(phrase, end, ENGLISH)
        while fraction and (more := decimals(phrase, end, ENGLISH))[1]:  # A version's number
            end, fraction = more[0], fraction + more[1]
    if not fraction and phrase[end] == "and" and phrase[end + 1] == "a" and phrase[end + 2] == "half":
        end, fraction = end + 3, ".5"
    if is_scale(phrase[end], ENGLISH):
        return Amount(end + 1, value, fraction, f" {phrase.written(end)}", sign)
    return Amount(end, value, fraction, "", sign)


def with_unit(phrase: Phrase, found: Amount) -> Reading | None:
    """A percentage or a sum of money."""
    end, value, fraction, scale, sign = found
    figures = f"{value:,}{fraction}"
    if not sign and not scale:
        if phrase[end] == "percent":
            return Reading(end + 1, f"{figures}%")
        if phrase[end] == "per" and phrase[end + 1] == "cent":
            return Reading(end + 2, f"{figures}%")
    if named := words.CURRENCIES.get(phrase[end].removesuffix("s")):
        if sign and sign != named:
            return None
        end += 1
    elif not sign:
        return None
    sign = sign or named or ""
    if not fraction and not scale and (small := _small_change(phrase, end, sign)):
        return Reading(small.end, f"{sign}{figures}.{small.value:02}")
    may_be_weight = sign == "£" and not found.sign and not scale
    if may_be_weight and words.PAYING.isdisjoint(map(phrase.before, (1, 2, 3))):
        return None
    if len(fraction) == 2 and not scale:
        figures += "0"
    return Reading(end, f"{sign}{figures}{scale}") if end > found.end or not found.sign else None


def _small_change(phrase: Phrase, start: int, sign: str) -> Number | None:
    """The cents of "five dollars and ten cents", and of "five dollars ten" at a clause's end."""
    joined = phrase[start] == "and"
    start += joined
    written = phrase[start].isdecimal() and len(phrase[start]) <= 2
    number = Number(start + 1, int(phrase[start])) if written else cardinal(phrase, start, ENGLISH)
    if not number or number.value > 99:
        return None
    following = phrase[number.end]
    if following in (words.PENCE if sign == "£" else words.CENTS):
        return Number(number.end + 1, number.value)
    return number if not joined and number.value >= 10 and not following[:1].isalnum() else None


def as_count(phrase: Phrase, found: Amount) -> str:
    """Thousands get their commas, except what may be a year or was said in hundreds."""
    value = found.value
    in_hundreds = value < 10_000 and all(phrase[n] != "thousand" for n in range(found.end))
    whole = str(value) if in_hundreds or 2000 <= value < 2100 else f"{value:,}"
    return whole + found.fraction + found.scale
