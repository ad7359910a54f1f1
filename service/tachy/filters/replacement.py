"""A caller's words and phrases become others. They are text, and never a pattern."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from tachy.filters.rewriting import Glossary, folded, plain, runs_on, split_marks
from tachy.filters.stage import ENOUGH, Context, in_every_word
from tachy.text.transcript import UNSPACED_SCRIPTS, Word, is_abbreviation, rewritten
from tachy_engines.errors import OptionError

MAX_REPLACEMENTS = 1000
MAX_CHARACTERS = 200

_UNITS = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\s{UNSPACED_SCRIPTS}]+")
"""Words, and in Chinese and Japanese single characters."""
_STOPS = re.compile("[.?!\u2026\u3002\uff01\uff1f]")

Pairs = tuple[tuple[str, str], ...]


def checked_replacements(replace: Mapping[str, str] | Pairs | None) -> Pairs:
    pairs = tuple(replace.items()) if isinstance(replace, Mapping) else () if replace is None else replace
    try:
        return _checked(pairs)
    except TypeError:  # What cannot be hashed is no tuple of texts either.
        raise OptionError('replace is a dict from text to text, such as {"gonna": "going to"}.') from None


@lru_cache(16)  # A server gets the same list with every request.
def _checked(pairs: Pairs) -> Pairs:
    if not isinstance(pairs, tuple) or not all(map(_is_pair_of_texts, pairs)):
        raise TypeError
    if len(pairs) > MAX_REPLACEMENTS:
        raise OptionError(f"There are {len(pairs):,} replacements. Give at most {MAX_REPLACEMENTS:,}.")
    for old, new in pairs:
        if max(len(old), len(new)) > MAX_CHARACTERS:
            raise OptionError(
                f"The replacement of {old!r:.40} is too long. Keep to {MAX_CHARACTERS} characters."
            )
        if not _key(old):
            raise OptionError(f"{old!r:.40} cannot be replaced, as it has no word. Give a word or a phrase.")
        if any(unicodedata.category(sign) in ("Cc", "Cs") for sign in "".join(f"{old} {new}".split())):
            raise OptionError(f"The replacement of {old!r:.40} has a character that is not text. Remove it.")
    return pairs


def parse_replacements(texts: Iterable[str]) -> Pairs:
    """Each is FROM=TO."""
    parts = [text.partition("=") for text in texts]
    for old, sign, _ in parts:
        if not sign:
            raise OptionError(f"The replacement {old!r:.40} has no =. Write FROM=TO, or FROM= to remove it.")
    return tuple((old, new) for old, _, new in parts)


def _is_pair_of_texts(pair: object) -> bool:
    return isinstance(pair, tuple) and len(pair) == 2 and all(isinstance(text, str) for text in pair)


def _key(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(plain, _UNITS.findall(unicodedata.normalize("NFC", text)))))


_KEYS = Glossary(_key)


class _Rule(NamedTuple):
    opening: str
    closing: str
    """The marks around the old text, which a match must have and does not keep."""
    inner_marks: frozenset[str]
    new: str


class _Match(NamedTuple):
    first: int
    end: int
    opening: str
    new: str
    closing: str


class ReplacementFilter:
    """The longest match wins, from left to right. What it writes is not searched again."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._rules: dict[tuple[str, ...], list[_Rule]] = {}
        for old, new in pairs:
            opening, core, closing = split_marks(folded(old.strip()))
            inner = frozenset(mark for word in core.split() for mark in split_marks(word)[::2])
            self._rules.setdefault(_key(old), []).insert(0, _Rule(opening, closing, inner, new.strip()))
        self._unfinished = {key[:length] for key in self._rules for length in range(1, len(key))}
        self._deletes = any(not rule.new for rules in self._rules.values() for rule in rules)
        self._openers = Glossary(self._opens)
        self.interest = in_every_word if self._deletes else self._openers.__getitem__

    def undecided(self, words: list[Word], context: Context) -> int:
        held, matches = len(words), []
        for first, match, unfinished in self._scan(words, context):
            if unfinished and runs_on(words[-1], context.next_start):
                held = first
                break
            matches += [match] if match else []
        # A deleted word hands its full stop to the last word that is kept, which must wait for that.
        while self._deletes and held:
            if not runs_on(words[held - 1], words[held].start if held < len(words) else context.next_start):
                break
            match = matches.pop() if matches and matches[-1].end == held else None
            held = match.first if match else held - 1
            if not match or match.new:
                break
        return len(words) - held

    def rewrite(self, words: list[Word], count: int, context: Context) -> tuple[list[Word], int]:
        done: list[Word] = []
        used, adjoins = 0, False
        for first, match, _ in self._scan(words, context):
            if first >= count:
                break
            if not match:
                continue
            done += words[used:first]
            adjoins = (adjoins or first > used) and runs_on(words[first - 1], words[first].start)
            if match.new:
                closing = match.closing.removeprefix(".") if match.new.endswith(".") else match.closing
                done += rewritten(words[first : match.end], match.opening + match.new + closing)
                adjoins = True
            elif (
                adjoins and _STOPS.search(match.closing) and not _STOPS.search(split_marks(done[-1].word)[2])
            ):
                done[-1] = done[-1]._replace(word=done[-1].word.rstrip(",;:") + match.closing)
            used = match.end
        return done + words[used:count], max(used, count)

    def _opens(self, text: str) -> int:
        key = _key(text)
        return ENOUGH if key in self._rules or key in self._unfinished else 0

    def _scan(self, words: list[Word], context: Context) -> Iterator[tuple[int, _Match | None, bool]]:
        """For each place where a match may start: the longest, and whether more words could lengthen it."""
        used = 0
        for first in context.places or range(len(words)):
            if first < used or not self._openers[words[first][0]]:
                continue
            best: _Match | None = None
            key: tuple[str, ...] = ()
            for last in range(first, len(words)):
                if last > first and not (
                    key in self._unfinished and runs_on(words[last - 1], words[last].start)
                ):
                    key = ()
                    break
                key += _KEYS[words[last].word] or ("",)
                best = self._match(words, first, last + 1, key) or best
            yield first, best, key in self._unfinished
            used = best.end if best else used

    def _match(self, words: list[Word], first: int, end: int, key: tuple[str, ...]) -> _Match | None:
        if key not in self._rules:
            return None
        run = words[first:end]
        parts = [split_marks(word.word) for word in run]
        opening, closing = parts[0][0], parts[-1][2]
        inner = {mark for mark, _, _ in parts[1:]}
        inner |= {parts[n][2] for n in range(len(run) - 1) if not is_abbreviation(run[n], run[n + 1])}
        for rule in self._rules[key]:
            if (
                folded(opening).endswith(rule.opening)
                and folded(closing).startswith(rule.closing)
                and rule.inner_marks >= set(map(folded, inner)) - {""}
            ):
                kept = opening[: len(opening) - len(rule.opening)]
                return _Match(first, end, kept, rule.new, closing[len(rule.closing) :])
        return None
