"""English numbers that are said in groups: times, years, codes and telephone numbers."""

from itertools import accumulate

from tachy.filters.figures import english_words as words
from tachy.filters.figures.cardinals import ENGLISH, Number, cardinal, digit_run, value_of
from tachy.filters.figures.english_amounts import is_number, is_unit
from tachy.filters.figures.english_ordinals import ordinal
from tachy.filters.figures.phrase import Phrase, Reading

_TELEPHONE_DIGITS = 10
_TELEPHONE_BREAKS = {3, 6, 8, 10}
_ROUND_MINUTES = (15, 30, 45)


def read_pair(phrase: Phrase) -> Reading | None:
    """A time such as "seven thirty", a year such as "nineteen oh six", or "room four twelve"."""
    first = value_of(phrase[0], "en")
    if not first or first > 20:
        return None
    if first > 10 and phrase[1] in words.DECADES:
        return Reading(2, f"{first}{words.DECADES[phrase[1]]}s")
    if not (second := _two_digits(phrase, 1)):
        return None
    end, before = second.end, phrase.before()
    following = phrase[end]
    if is_number(following) or following in ("oh", "o", "point") or is_number(before):
        return None
    together, time = f"{first}{second.value:02}", f"{first}:{second.value:02}"
    may_be_time = first <= 12 and second.value < 60
    if may_be_time and following in words.DAY_HALVES:
        return Reading(end, time)
    if before in words.LABELS or (first >= 10 and before in words.BEFORE_YEARS and not is_unit(following)):
        return Reading(end, together)
    if is_unit(following) and phrase[1] not in ("oh", "o"):  # A range, or so many things of a size
        return Reading(end, together if first == 1 and following.endswith("s") else None)
    if (
        may_be_time
        and following != "over"
        and (before in words.BEFORE_TIMES or second.value in _ROUND_MINUTES)
    ):
        return Reading(end, time)
    if second.value == first + 1 < 20:  # Counting
        return None
    return Reading(end, together if first >= 13 or first == 1 or phrase[1] in ("oh", "o") else None)


def _two_digits(phrase: Phrase, start: int) -> Number | None:
    if phrase[start] in ("oh", "o"):
        digit = value_of(phrase[start + 1], "en")
        return Number(start + 2, digit) if digit and digit < 10 else None
    number = cardinal(phrase, start, ENGLISH)
    return number if number and 10 <= number.value < 100 and not ordinal(phrase, start) else None


def read_digits(phrase: Phrase) -> Reading | None:
    """Digits that are read out singly. Ten that are grouped like an American telephone number get hyphens."""
    end, digits = _group(phrase, 0)
    follows_number = is_number(phrase.before().rstrip(","))
    starts_a_pair = phrase[0] in ("zero", "double") or (follows_number and phrase[0] in ("oh", "o"))
    if len(digits) < (2 if starts_a_pair else 3):
        return None
    if digits[0] not in "01" and not follows_number and (found := _telephone(phrase)):
        return found
    if phrase[0].isdecimal() or not any(is_number(phrase[n]) for n in range(end)):
        return None
    return Reading(end, digits)


def _telephone(phrase: Phrase) -> Reading | None:
    groups: list[str] = []
    end = start = 0
    while (group := _group(phrase, start))[1]:
        end, digits = group
        groups.append(digits)
        if not _TELEPHONE_BREAKS.issuperset(accumulate(map(len, groups))):
            return None
        start = end + (phrase[end] == ",")
    digits = "".join(groups)
    if (
        len(digits) != _TELEPHONE_DIGITS
        or is_number(phrase[start])
        or all(group[-2:] == "00" for group in groups)
    ):
        return None
    return Reading(end, f"{digits[:3]}-{digits[3:6]}-{digits[6:]}") if len(groups) > 1 or end > 1 else None


def _group(phrase: Phrase, start: int) -> tuple[int, str]:
    word = phrase[start]
    return (start + 1, word) if word.isascii() and word.isdecimal() else digit_run(phrase, start, ENGLISH)
