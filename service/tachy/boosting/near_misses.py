"""Which listed phrase some written words come nearest to, and how unsure the model must be to give way."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import exp, inf, log, log1p
from typing import NamedTuple

from rapidfuzz.distance.Levenshtein import distance
from rapidfuzz.process import extract

from tachy.boosting.phonetics import are_forms_of_one_word, consonants, pronunciation, sound
from tachy.boosting.word_counts import Language

SHORTEST_PHRASE, LONG_PHRASE = 4, 12
"""In letters. Beyond LONG_PHRASE, length is no more reason to trust a near miss."""
LONGEST_RUN = 3

_WORDS = re.compile(r"(\W*)([^\W\d_]+(?:['\u2019 -][^\W\d_]+)*)(\W*)")
_SEPARATORS = str.maketrans("\u2019", "'", " -")


@dataclass(frozen=True)
class Odds:
    """Terms of the log-odds that a phrase was said in place of what was written. Above zero, it is taken."""

    base: float = -0.6
    per_log_letters: float = 3.4
    per_log_doubt: float = 0.6
    least_doubt: float = 0.001
    known_word: float = -1.6
    per_log_count: float = -0.3
    """Of the rarest of the written words."""
    uncounted_word: float = -3.0
    """In place of those two, where the words may be of a language that we have no counts for."""
    counts_in_joins: float = 0.0
    """The weight of the counts where the letters are the phrase's, as in "hand in" for "Handin"."""
    per_log_phrase_count: float = 0.0
    """The more common a phrase is, the likelier that the model would have written it, had it been said."""
    other_form: float = 0.0
    """Where the two are forms of one word. A model hears endings well."""
    per_letter_edit: float = -1.3
    most_edits: float = inf
    """For each letter of the longer spelling."""
    per_sound_edit: float = -0.4
    per_consonant_edit: float = -1.25
    per_pronunciation_edit: float = 0.0
    same_pronunciation: float = 0.0
    any_onset_below: float = 0.0
    """A confidence, below which the two may start with unlike consonants. That search is much slower."""
    per_join: float = -1.6
    """For each word more or fewer than the phrase has."""

    def of_doubt(self, confidence: float) -> float:
        return self.per_log_doubt * log(max(1 - confidence, 0) + self.least_doubt)


ODDS_FOR_PIECES = Odds(
    base=2.6,
    per_log_letters=4.0,
    per_log_doubt=0.9,
    known_word=-0.55,
    per_log_count=-0.42,
    uncounted_word=-5.7,
    counts_in_joins=1.0,
    per_log_phrase_count=-0.54,
    other_form=-4.7,
    per_letter_edit=-1.15,
    most_edits=0.5,
    per_sound_edit=-0.35,
    per_consonant_edit=-1.7,
    per_pronunciation_edit=-1.05,
    same_pronunciation=1.05,
    any_onset_below=0.9,
    per_join=-0.65,
)
"""A model of word pieces writes fewer stray letters, and its misses are more often real words.

These come from a logistic regression on the default model's near misses; the base sets how bold it is.
"""


class NearMiss(NamedTuple):
    taken_below: float
    """A confidence."""
    letters: str
    """Of the words that were written."""
    log_odds: float = -inf
    """Without the term for doubt."""
    text: str = ""
    """What to write in their place."""
    if_uncounted: float = 0.0
    """What to add to `log_odds` where the word counts may not hold."""


@dataclass
class _Phrase:
    written: str
    letters: str
    words: int
    consonants: str
    log_odds: float
    """From how common it is."""

    @cached_property
    def pronunciation(self) -> str:
        return pronunciation(self.letters)


class PhraseIndex:
    """`phrases` gives the way to write each phrase, by its lower-case spelling."""

    def __init__(self, phrases: Mapping[str, str], language: Language, odds: Odds) -> None:
        self.odds, self.language = odds, language
        self.listed: dict[str, _Phrase] = {}
        self.openings: set[str] = set()
        """The letters of each phrase, and of its first two words."""
        self._by_onset: defaultdict[str, tuple[list[str], list[_Phrase]]] = defaultdict(lambda: ([], []))
        """Under "*" stand all of them."""
        for spelling, written in phrases.items():
            letters, words = spelling.translate(_SEPARATORS), spelling.split()
            sounds = sound(letters)
            count = language.count(letters) if language.has_counts else 0
            log_odds = odds.per_log_phrase_count * log1p(count / 10)
            phrase = self.listed[letters] = _Phrase(
                written, letters, len(words), consonants(sounds), log_odds
            )
            self.openings.update((letters, "".join(words[:2]).translate(_SEPARATORS)))
            plain = letters.replace("'", "").isalpha()
            if plain and len(letters) >= SHORTEST_PHRASE and len(words) <= LONGEST_RUN:
                for keys, found in (self._by_onset[phrase.consonants[:1]], self._by_onset["*"]):
                    keys.append(sounds)
                    found.append(phrase)

    def nearest(self, least_confidence: float, text: str) -> NearMiss:
        """Punctuation around `text` is kept. Words with digits, or a stop between them, match nothing.

        What cannot be taken at `least_confidence` is not looked for.
        """
        parts = _WORDS.fullmatch(text)
        if not parts:
            return NearMiss(0, text)
        before, heard, after = parts.groups()
        words = heard.lower().replace("\u2019", "'").split()
        letters = "".join(words).replace("-", "")
        owner = letters.removesuffix("'s")
        for listed in (self.listed.get(letters), self.listed.get(owner)):
            if listed and listed.words == len(words):
                return NearMiss(inf, letters, inf, text)
        log_odds, phrase = self._search(letters, words, least_confidence)
        if owner != letters:
            odds_as_owner, named = self._search(owner, words, least_confidence)
            if named and odds_as_owner > log_odds and not named.letters.endswith("s"):
                log_odds, phrase, after = odds_as_owner, named, heard[-2:] + after
        if phrase is None:
            return NearMiss(0, letters)
        written = phrase.written
        if heard[0].isupper() and written.islower():
            written = written[0].upper() + written[1:]
        if letters == phrase.letters:
            if_uncounted = -self.odds.counts_in_joins * self._of_counts(words)
        else:
            if_uncounted = min(self.odds.uncounted_word - self._of_counts(words), 0)
        best_odds = log_odds + max(if_uncounted, 0)
        needed_doubt = exp(min(-best_odds / self.odds.per_log_doubt, 1)) - self.odds.least_doubt
        return NearMiss(1 - needed_doubt, letters, log_odds, before + written + after, if_uncounted)

    def _of_counts(self, words: list[str]) -> float:
        count = min(map(self.language.count, words))
        return self.odds.known_word + self.odds.per_log_count * log1p(count / 10) if count else 0

    def _search(self, letters: str, words: list[str], least: float) -> tuple[float, _Phrase | None]:
        odds, best = self.odds, None
        needed = best_odds = -odds.of_doubt(least)
        if len(letters) < SHORTEST_PHRASE - 1:
            return best_odds, best
        prior = odds.base + odds.per_log_letters * log(min(len(letters), LONG_PHRASE))
        if phrase := self.listed.get(letters):
            prior += odds.counts_in_joins * self._of_counts(words)
            return prior + phrase.log_odds + odds.per_join, phrase
        prior += self._of_counts(words)
        spare = prior - needed + odds.per_letter_edit
        if spare + odds.same_pronunciation <= 0:
            return best_odds, best
        sounds, said = sound(letters), ""
        heard = consonants(sounds)
        keys, phrases = self._by_onset.get("*" if least < odds.any_onset_below else heard[:1], ((), ()))
        per_edit = odds.per_letter_edit + odds.per_sound_edit + odds.per_pronunciation_edit
        affordable = 1 + int(max(spare + odds.per_pronunciation_edit, 0) / -per_edit)
        reach = min(1 + (len(letters) > 5) + (len(letters) > 8), affordable)
        for _, sound_edits, place in extract(sounds, keys, scorer=distance, score_cutoff=reach, limit=None):
            phrase = phrases[place]
            edits = distance(letters, phrase.letters)
            log_odds = (
                prior
                + phrase.log_odds
                + odds.per_letter_edit * edits
                + odds.per_sound_edit * sound_edits
                + odds.per_consonant_edit * distance(heard, phrase.consonants)
                + odds.per_join * abs(len(words) - phrase.words)
            )
            too_far = edits > odds.most_edits * max(len(letters), len(phrase.letters))
            if too_far or log_odds + odds.same_pronunciation <= best_odds:
                continue
            said = said or pronunciation(letters)
            if unlike := distance(said, phrase.pronunciation):
                log_odds += odds.per_pronunciation_edit * unlike
            elif self.language.has_counts:  # The rules are English ones.
                log_odds += odds.same_pronunciation
            log_odds += odds.other_form * are_forms_of_one_word(letters, phrase.letters)
            if log_odds > best_odds and not _has_a_spare_word(words, phrase, edits):
                best, best_odds = phrase, log_odds
        return best_odds, best


def _has_a_spare_word(words: list[str], phrase: _Phrase, edits: int) -> bool:
    """Whether the run is as near without its first or its last word, which the phrase would then swallow."""
    return len(words) > 1 and any(
        distance("".join(rest), phrase.letters) <= edits for rest in (words[1:], words[:-1])
    )
