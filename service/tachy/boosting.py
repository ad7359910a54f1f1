"""Phrase lists to the graph that the greedy step follows.

The phrases form a trie of characters. From each node there is an arc for every piece of the vocabulary
that spells some of what follows, in any case, so every way of splitting a phrase into tokens is favoured.
"""

import math
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tachy_engines.errors import OptionError
from tachy_engines.phrase_graph import ARC, MAX_GRAPH_BYTES, NODE, PhraseGraph
from tachy_engines.vocabulary import Vocabulary

MAX_PHRASES = 5000
MAX_PHRASE_CHARACTERS = 100
MAX_LIST_CHARACTERS = 50_000
CACHED_LISTS = 32


@dataclass(frozen=True)
class Bonuses:
    """A token's bonus follows the odds that the letters so far start a phrase rather than another word.

    It counts letters, not tokens, so it means the same for characters and for pieces. A short list earns
    its bonus within a letter or two; in a long one, where most starts match something, it comes later.
    """

    starting_odds: float = 0.1
    """Before any letter is known."""
    odds_per_letter: float = 12.0
    most: float = 6.0
    """In logits."""
    over_blank: float = 0.6
    """The share of the bonus that counts against blank: emitting early is easier to get wrong."""

    def of(self, letters: int, share_of_phrases: float) -> float:
        if not letters:
            return 0.0
        odds = self.starting_odds * share_of_phrases * self.odds_per_letter ** min(letters, 20)
        return min(math.log1p(odds), self.most)


class Boost(NamedTuple):
    graph: PhraseGraph | None
    warnings: tuple[str, ...]


NO_BOOST = Boost(None, ())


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


@dataclass(slots=True)
class _Node:
    index: int
    letters: int
    children: dict[str, "_Node"] = field(default_factory=dict)
    fallback: "_Node | None" = None
    phrases: int = 0
    """How many pass through it."""


class Booster:
    """Compiles phrase lists for one vocabulary, and keeps the latest."""

    def __init__(self, vocabulary: Vocabulary, bonuses: Bonuses | None = None) -> None:
        self._vocabulary = vocabulary
        self._bonuses = bonuses or Bonuses()
        self.compile = lru_cache(CACHED_LISTS)(self._compile)

    def _compile(self, phrases: tuple[str, ...]) -> Boost:
        if not phrases:
            return NO_BOOST
        spellings = {phrase: self._spelling(phrase) for phrase in phrases}
        warnings: tuple[str, ...] = ()
        if unspellable := [phrase for phrase, spelling in spellings.items() if not spelling]:
            examples = ", ".join(map(repr, unspellable[:5]))
            warnings = (
                f"{len(unspellable)} phrase(s) not boosted, as the model cannot spell them: {examples}.",
            )
        nodes = _trie(sorted({spelling for spelling in spellings.values() if spelling}))
        return Boost(self._graph(nodes) if len(nodes) > 1 else None, warnings)

    def _graph(self, nodes: list[_Node]) -> PhraseGraph:
        rows: list[tuple[int, int, int]] = []
        arcs: list[tuple[int, int, float, float]] = []
        bonuses = [self._bonuses.of(node.letters, node.phrases / nodes[0].phrases) for node in nodes]
        for node in nodes:
            first_arc = len(arcs)
            for text, target in self._continuations(node):
                bonus = bonuses[target.index]
                over_blank = bonus * self._bonuses.over_blank
                arcs += [(token, target.index, bonus, over_blank) for token in self._tokens[text]]
            rows.append((first_arc, len(arcs), node.fallback.index if node.fallback else -1))
            if len(arcs) * ARC.itemsize + len(nodes) * NODE.itemsize > MAX_GRAPH_BYTES:
                raise OptionError("The list to boost is too large for this model's vocabulary. Shorten it.")
        return PhraseGraph(np.array(rows, NODE), np.array(arcs, ARC))

    def _continuations(self, node: _Node) -> Iterator[tuple[str, _Node]]:
        """Each piece that follows the trie from `node`, and where it leads."""
        tokens = self._tokens
        paths = [("", node)]
        while paths:
            text, reached = paths.pop()
            for character, child in reached.children.items():
                if (longer := text + character) in tokens:
                    yield longer, child
                    paths.append((longer, child))

    def _spelling(self, phrase: str) -> str:
        """The phrase as near as the model can write it, after a space. Empty if it cannot."""
        spelling = ""
        for character in unicodedata.normalize("NFKC", phrase).lower().replace("\u2019", "'"):
            category = unicodedata.category(character)
            if character in self._characters:
                spelling += character
            elif category == "Pd" or character in "/_":
                spelling += " "
            elif category[0] not in "PCM":
                parts = unicodedata.normalize("NFKD", character.casefold())
                plain = "".join(part for part in parts if not unicodedata.combining(part))
                if not self._characters.issuperset(plain):
                    return ""
                spelling += plain
        return "".join(" " + word for word in spelling.split())

    @cached_property
    def _tokens(self) -> dict[str, list[int]]:
        """The tokens that write each lower-case text. Every start of such a text is a key too."""
        vocabulary = self._vocabulary
        tokens: dict[str, list[int]] = {}
        for token, surface in enumerate(vocabulary.surfaces):
            if surface and token != vocabulary.unknown and "\ufffd" not in surface:
                text = surface.lower()
                for length in range(1, len(text) + 1):
                    tokens.setdefault(text[:length], [])
                tokens[text].append(token)
        return tokens

    @cached_property
    def _characters(self) -> frozenset[str]:
        return frozenset(" ").union(*self._tokens)


def _trie(spellings: list[str]) -> list[_Node]:
    """With Aho and Corasick's fallbacks, so that a phrase may start inside another."""
    root = _Node(0, 0, phrases=len(spellings))
    nodes = [root]
    for spelling in spellings:
        node = root
        for character in spelling:
            if character not in node.children:
                nodes.append(_Node(len(nodes), node.letters + (character != " ")))
                node.children[character] = nodes[-1]
            node = node.children[character]
            node.phrases += 1
    queue = deque([root])
    while queue:
        node = queue.popleft()
        for character, child in node.children.items():
            suffix = node.fallback
            while suffix and character not in suffix.children:
                suffix = suffix.fallback
            child.fallback = suffix.children[character] if suffix else root
            queue.append(child)
    return nodes
