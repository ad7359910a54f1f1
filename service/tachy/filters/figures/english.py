"""Which English words are a number, and of what kind."""

from tachy.filters.figures import english_words as words
from tachy.filters.figures.cardinals import ENGLISH, decimals, value_of
from tachy.filters.figures.english_amounts import Amount, amount, as_count, is_number, is_unit, with_unit
from tachy.filters.figures.english_ordinals import is_ordinal, read_ordinal
from tachy.filters.figures.english_pairs import read_digits, read_pair
from tachy.filters.figures.phrase import Phrase, Reading
from tachy.filters.number_words import values_of
from tachy.filters.rewriting import Glossary

OPENERS = ("a", "oh", "o", "double", "triple", "point")
"""They start a number only if one follows."""


def starts_number(word: str) -> bool:
    return word in OPENERS or is_number(word.lstrip("$€£¥")) or is_ordinal(word)


def may_go_on(word: str) -> bool:
    joins = word == "and" or word in words.DECADES
    return joins or (word != "a" and starts_number(word)) or "en" in values_of(word)


_MAY_GO_ON = Glossary(may_go_on)


def read_english(phrase: Phrase) -> Reading | None:
    first = phrase[0]
    if first == "a":
        return _read_amount(phrase, amount(phrase, 0)) if phrase[1] in words.SCALES else None
    if first == "point":
        return _read_bare_decimal(phrase)
    if first in OPENERS:
        return read_digits(phrase)
    if not first.isalpha():
        found = amount(phrase, 0)
        return found and (with_unit(phrase, found) or read_digits(phrase) or _read_mixed(phrase, found))
    value = value_of(first, "en")
    if value and value < 100 and not _MAY_GO_ON[phrase[1]]:  # Most numbers are one word, and need no grammar.
        return _read_amount(phrase, Amount(1, value))
    reading = read_pair(phrase) or read_digits(phrase) or read_ordinal(phrase)
    return reading or _read_amount(phrase, amount(phrase, 0))


def _read_mixed(phrase: Phrase, found: Amount) -> Reading | None:
    """Figures that words go on from, as in "3 point five"."""
    if found.fraction and phrase[0].isdecimal():
        return Reading(found.end, phrase[0] + found.fraction + found.scale)
    return Reading(found.end, None)


def _read_bare_decimal(phrase: Phrase) -> Reading | None:
    end, fraction = decimals(phrase, 0, ENGLISH)
    if (
        not fraction
        or phrase.before() in words.POINTERS
        or phrase[end].removesuffix("s") not in words.MEASURES
    ):
        return None
    return with_unit(phrase, Amount(end, 0, fraction)) or Reading(end, f"0{fraction}")


def _read_amount(phrase: Phrase, found: Amount | None) -> Reading | None:
    if not found:
        return None
    if end := _end_of_words(phrase, found):
        return Reading(end, None)
    if reading := with_unit(phrase, found):
        return reading
    if found.end == 1 and not _is_figure_alone(phrase, found.value):
        return None
    if phrase.hyphen_before(found.end) and not is_unit(phrase[found.end]):  # "Two-faced", "fifty-fifty"
        return Reading(found.end, None)
    return Reading(found.end, as_count(phrase, found))


def _end_of_words(phrase: Phrase, found: Amount) -> int:
    """The end of a vague number, a fraction or a saying, which figures would falsify. Or else 0."""
    first, end, before = phrase[0], found.end, phrase.before()
    if first in words.SCALES and (end == 1 or before in ("few", "several")):
        return end
    if first == "a" and (before == "half" or (before == "of" and phrase.before(2) in words.FRACTIONS)):
        return end
    if first == "one" and before == "at" and found.fraction and not found.scale and not is_unit(phrase[end]):
        return 1  # "At one point two men came in"
    if phrase[end] in words.FRACTIONS or (found.value == 1 and is_ordinal(phrase[end])):
        return end + 1
    if end == 1 and phrase[1] == first and is_unit(phrase[2]):  # A stammer: "five five days"
        return 2
    may_be_units = end == 1 and found.value < 10 and before != "between" and phrase[1] == "and"
    if may_be_units and value_of(phrase[2], "en") in range(20, 100, 10) and not is_number(phrase[3]):
        return 3  # "Four and twenty"
    if found.value < 100 and phrase[end] in words.RANGE_WORDS and (upper := amount(phrase, end + 1)):
        # "Two or three hundred" does not start at 2.
        scale = value_of(phrase[upper.end - 1], "en") or 0
        if scale in (100, 1000) and upper.value // scale > found.value:
            return upper.end
    return 0


def _is_figure_alone(phrase: Phrase, value: int) -> bool:
    before = phrase.before()
    if before in words.LABELS:
        return value != 1 or not phrase[1][:1].isalpha() or phrase[1] not in words.AFTER_THE_PRONOUN
    if phrase.is_name() and before not in words.MONTHS:
        return False
    if before == "or" and phrase.before(3) in ("a", "an"):  # "A day or two"
        return False
    if value != 1:
        return phrase[0] not in ("nought", "naught")
    if phrase[1] in words.DAY_HALVES or phrase[1] == "o'clock":
        return True
    if before in words.POINTERS:
        return False
    if phrase[1] in words.MEASURES:
        return True
    # Among other numbers: "one or two", "one, two, three", "three, two, one".
    following = phrase[2] if phrase[1] in (",", "and", *words.RANGE_WORDS) else phrase[1]
    if _is_other_number(following):
        return True
    if value_of(before, "en") in (0, *range(2, 10)) or (
        before == "to" and _is_other_number(phrase.before(2))
    ):
        return True
    return not phrase[1][:1].isalpha() and _is_other_number(before.rstrip(","))


def _is_other_number(word: str) -> bool:
    return word != "one" and is_number(word)
