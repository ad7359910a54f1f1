"""The filter: it finds where a number may start, and chooses the language to read it in."""

import re
from collections.abc import Iterator
from functools import cache
from math import inf
from typing import NamedTuple

from tachy.filters.figures.cardinals import LANGUAGES
from tachy.filters.figures.english import OPENERS, read_english, starts_number
from tachy.filters.figures.english_words import AFTER_AMOUNTS
from tachy.filters.figures.lone_numbers import LoneNumber, lone_number
from tachy.filters.figures.phrase import PAUSE_SECONDS, Phrase, Reading
from tachy.filters.figures.plain_numbers import read_plain
from tachy.filters.number_words import load_number_words, values_of
from tachy.filters.numerals import LOOKALIKES
from tachy.filters.rewriting import Glossary, plain, runs_on, word_set
from tachy.filters.stage import ENOUGH, SLIGHT, Context, Interest
from tachy.text.language_detection import detect_language
from tachy.text.transcript import Word, join_words

WORDS_BEFORE, PARTS_AFTER = 12, 5
"""What the language of a short number is judged by."""
UNMISTAKABLE_LETTERS = 9
PLAINLY_ENGLISH = 2
"""So many different words of `_ONLY_ENGLISH` spare the detector, which is the filter's slowest step."""
_ONLY_ENGLISH = word_set("""
    the and you your that this with what they there from would about it it's I'm don't she but been when
    have my or just like know think were how which
""")
_NOT_ONLY_ENGLISH = "ten"
_OTHER_ALPHABETS = re.compile("[\u0370-\u052f]")
_DECIMAL_WORDS = {language.decimal_word for language in LANGUAGES.values()}
_JOINING = _DECIMAL_WORDS | {language.conjunction for language in LANGUAGES.values()}
_JOINING |= AFTER_AMOUNTS
_new = tuple.__new__


class _Start(NamedTuple):
    """A word with which a number may start."""

    languages: tuple[str, ...]
    """Empty if it shows the speech to be in a language without figures."""
    needs_more: bool
    """Like "a", "un" and "25", it stays as it is unless the next word goes on from it."""
    lone: LoneNumber | None = None
    """For a small number that can only be English."""
    is_short_and_foreign: bool = False
    """Like "once", it may be an ordinary word of an English text."""


def unsupported_language(language: str | None) -> str:
    which = f"{language!r:.20}" if language else "another language"
    return f"Numbers in {which} stay as the model writes them. Figures are for {', '.join(LANGUAGES)}."


class FiguresFilter:
    def __init__(self, languages: tuple[str, ...]) -> None:
        """`languages` are those that the words may be in."""
        self._languages = languages
        self._starts, self._goes_on, self.interest = _glossaries(languages)
        load_number_words()
        detect_language("one two three", languages)  # This loads the detector's model.

    def undecided(self, words: list[Word], context: Context) -> int:
        return next((len(words) - first for first, _, _, wait in self._scan(words, context) if wait), 0)

    def rewrite(self, words: list[Word], count: int, context: Context) -> tuple[list[Word], int]:
        done: list[Word] = []
        used = 0
        for first, end, written, _ in self._scan(words, context):
            if first >= count:
                break
            done += words[used:first] + written
            used = end
        return done + words[used:count], max(used, count)

    def _scan(self, words: list[Word], context: Context) -> Iterator[tuple[int, int, list[Word], bool]]:
        """Each number's place and new words, and whether a word still to come could change them."""
        end = 0
        for first in context.places or range(len(words)):
            start = self._starts[words[first][0]]
            if first < end or not start:
                continue
            if start.needs_more and first + 1 < len(words):
                if not self._goes_on[words[first + 1][0]]:
                    continue
            elif start.needs_more and words[first][0].isalnum():
                if runs_on(words[first], context.next_start, PAUSE_SECONDS):
                    yield first, first + 1, words[first:], True
                continue
            if (lone := start.lone) and lone.stands_alone(words, first, context):
                if lone.written != (word := words[first])[0]:
                    yield first, first + 1, [_new(type(word), (lone.written, *word[1:]))], False
                continue
            if not start.languages:
                self._warn_of_language(words, first, context)
                continue
            phrase = Phrase(words, first, context)
            if start.is_short_and_foreign and self._is_english_word(words, first, phrase, context):
                continue
            reading = read_english(phrase) if start.lone else self._read(phrase, start.languages)
            if reading or phrase.unfinished:
                written, end = phrase.apply(reading or Reading(1, None))
                yield first, end, written, phrase.unfinished

    def _read(self, phrase: Phrase, candidates: tuple[str, ...]) -> Reading | None:
        readings = {
            code: reading
            for code in candidates
            if (reading := read_english(phrase) if code == "en" else read_plain(phrase, LANGUAGES[code]))
        }
        if not readings:
            return None
        code = max(readings, key=lambda code: readings[code].end)
        longest = readings[code]
        if len(self._languages) == 1 or _is_unmistakable(phrase, code, readings):
            return longest
        text = _text_around(phrase)
        if "en" in self._languages and _is_plainly_english(text):
            return readings.get("en")
        return readings.get(detect_language(text, self._languages) or "en")

    def _is_english_word(self, words: list[Word], place: int, phrase: Phrase, context: Context) -> bool:
        """It foresees `_read`'s answer. While more words may come, asking would make a stream wait."""
        if context.next_start < inf or (place + 1 < len(words) and self._goes_on[words[place + 1][0]]):
            return False
        return _is_plainly_english(_text_around(phrase))

    def _warn_of_language(self, words: list[Word], place: int, context: Context) -> None:
        if not _OTHER_ALPHABETS.search(words[place].word):
            around = [*context.before, *words[max(place - WORDS_BEFORE, 0) : place + PARTS_AFTER]]
            if (
                detect_language(join_words(around[-WORDS_BEFORE - PARTS_AFTER :]), self._languages)
                in LANGUAGES
            ):
                return
        context.warn(unsupported_language(None))


def _text_around(phrase: Phrase) -> str:
    return " ".join([join_words(phrase.earlier(WORDS_BEFORE)), *map(phrase.__getitem__, range(PARTS_AFTER))])


def _is_plainly_english(text: str) -> bool:
    return len(_ONLY_ENGLISH.intersection(text.split())) >= PLAINLY_ENGLISH


def _is_unmistakable(phrase: Phrase, code: str, readings: dict[str, Reading]) -> bool:
    """ "Once" is eleven in Spanish, "ten" is "this" in Polish, and "5 euros" may be French."""
    longest = readings[code]
    if code != "en":
        return sum(len(phrase[n]) for n in range(longest.end)) >= UNMISTAKABLE_LETTERS
    if not phrase[0].isalpha():
        return longest.text is None or "%" in longest.text or longest.text.replace("-", "").isdecimal()
    agreed = all(other == longest for other in readings.values())
    return agreed and (phrase[0] != _NOT_ONLY_ENGLISH or longest.end > 1)


@cache
def _glossaries(languages: tuple[str, ...]) -> tuple[Glossary[_Start | None], Glossary[bool], Interest]:
    """The words that may start a number, and those that may be its second. Then the filter's interest."""
    written = [code for code in LANGUAGES if code in languages]
    others = set(languages) - set(written)

    def start(text: str) -> _Start | None:
        word, hyphen, _ = plain(text).partition("-")
        spelled = values_of(word)
        found = tuple(code for code in written if (starts_number(word) if code == "en" else code in spelled))
        if found:
            is_slight = word[0].isdigit() or all(
                word in OPENERS if code == "en" else spelled[code] == 1 for code in found
            )
            is_english = found == ("en",) and word != _NOT_ONLY_ENGLISH
            is_foreign = "en" in languages and "en" not in found
            return _Start(
                found,
                is_slight and not hyphen,
                lone_number(text) if is_english else None,
                is_foreign and not hyphen and len(word) < UNMISTAKABLE_LETTERS,
            )
        foreign = _OTHER_ALPHABETS.search(word) or (word not in LOOKALIKES and others.intersection(spelled))
        return _Start((), False) if others and foreign else None

    def goes_on(text: str) -> bool:
        return bool(start(text)) or plain(text).partition("-")[0] in _JOINING

    def interest(text: str) -> float:
        """Words like "a", "oh" and "un" make no number among themselves."""
        found, word = start(text), plain(text)
        if word in _DECIMAL_WORDS or ("-" in word and goes_on(text)):  # "Een en-twintig"
            return ENOUGH
        return 0 if not found else SLIGHT if found.needs_more and not word[0].isdigit() else ENOUGH

    return Glossary(start), Glossary(goes_on), Glossary(interest).__getitem__
