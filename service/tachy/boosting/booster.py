"""Phrase lists, checked and compiled for boosting's two stages: the greedy step, and respelling."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

from tachy.boosting.graph import BONUSES_FOR_PIECES, Bonuses, GraphMaker, writes_letters
from tachy.boosting.near_misses import ODDS_FOR_PIECES, Odds, PhraseIndex
from tachy.boosting.respelling import Respeller
from tachy.boosting.scripts import script_of, script_rule
from tachy.boosting.word_counts import language_of
from tachy.text.tokenize import Labeller
from tachy_engines.errors import OptionError
from tachy_engines.phrase_graph import NO_PHRASES, PhraseGraph
from tachy_engines.vocabulary import Vocabulary

MAX_PHRASES = 5000
MAX_PHRASE_CHARACTERS = 100
MAX_LIST_CHARACTERS = 50_000
CACHED_LISTS = 32


class Boost(NamedTuple):
    graph: PhraseGraph | None
    respeller: Respeller | None
    warnings: tuple[str, ...]


NO_BOOST = Boost(None, None, ())


def checked_phrases(boost: str | Iterable[str] | None) -> tuple[str, ...]:
    """Distinct phrases in a fixed order. A list past a limit is refused without reading it all."""
    phrases: set[str] = set()
    characters = 0
    for phrase in [boost] if isinstance(boost, str) else () if boost is None else boost:
        if not isinstance(phrase, str):
            raise OptionError(f"A phrase to boost is {phrase!r:.40}. Give a list of strings.")
        phrase = " ".join(phrase.split())
        if len(phrase) > MAX_PHRASE_CHARACTERS:
            raise OptionError(
                f"The phrase {phrase[:30]!r}... is longer than {MAX_PHRASE_CHARACTERS} characters. "
                "Boost only its names and rare words."
            )
        if phrase and phrase not in phrases:
            phrases.add(phrase)
            characters += len(phrase)
        if len(phrases) > MAX_PHRASES or characters > MAX_LIST_CHARACTERS:
            raise OptionError(
                f"The list to boost has more than {MAX_PHRASES:,} phrases or {MAX_LIST_CHARACTERS:,} "
                "characters. Shorten it."
            )
    return tuple(sorted(phrases))


class Booster:
    """Compiles phrase lists and languages for one vocabulary, and keeps the latest."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        constants: tuple[Bonuses, Odds] | None = None,
        *,
        takes_prompt: bool = False,
    ) -> None:
        self._vocabulary, self._takes_prompt = vocabulary, takes_prompt
        self._bonuses, self._odds = constants or default_constants(vocabulary)
        self._of_list = lru_cache(CACHED_LISTS)(self._compile_list)
        self._of_script = cache(self._compile_script)
        self._language = cache(partial(language_of, vocabulary))

    def compile(self, phrases: tuple[str, ...], language: str | None = None) -> Boost:
        """`language` is a base code. A model that takes no prompt is kept to its script."""
        if phrases:
            return self._of_list(phrases, language)
        return self._of_script(script_of(language)) if language and not self._takes_prompt else NO_BOOST

    def _compile_script(self, script: str) -> Boost:
        rule = script_rule(self._vocabulary, script)
        return Boost(replace(NO_PHRASES, script=rule), None, ()) if rule else NO_BOOST

    def _compile_list(self, phrases: tuple[str, ...], language: str | None) -> Boost:
        unlisted = self.compile((), language)
        spellings = {phrase: self._labeller.spelling(phrase) for phrase in phrases}
        warnings: tuple[str, ...] = ()
        if unspellable := [phrase for phrase, spelling in spellings.items() if not spelling]:
            examples = ", ".join(map(repr, unspellable[:5]))
            warnings = (
                f"{len(unspellable)} phrase(s) not boosted, as the model cannot spell them: {examples}.",
            )
        written = {spelling.lower(): spelling for spelling in spellings.values() if spelling}
        if not written:
            return unlisted._replace(warnings=warnings)
        counts, script = self._language(language), unlisted.graph.script if unlisted.graph else None
        graph = self._graphs.graph(written, counts, script)
        return Boost(graph, Respeller(PhraseIndex(written, counts, self._odds)), warnings)

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self._vocabulary)

    @cached_property
    def _graphs(self) -> GraphMaker:
        return GraphMaker(self._vocabulary, self._bonuses)


def default_constants(vocabulary: Vocabulary) -> tuple[Bonuses, Odds]:
    return (Bonuses(), Odds()) if writes_letters(vocabulary) else (BONUSES_FOR_PIECES, ODDS_FOR_PIECES)
