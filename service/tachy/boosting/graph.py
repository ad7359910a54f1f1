"""Boosting's first stage: phrases to the graph that the greedy step follows.

The phrases form a trie of characters. From each node there is an arc for every piece of the vocabulary
that spells some of what follows, in any case, so every way of splitting a phrase into tokens is favoured.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tachy.boosting.word_counts import Language
from tachy_engines.errors import OptionError
from tachy_engines.phrase_graph import ARC, MAX_GRAPH_BYTES, NODE, PhraseGraph, ScriptRule
from tachy_engines.vocabulary import Vocabulary

Arc = tuple[int, int, float, float]


@dataclass(frozen=True)
class Bonuses:
    """A token's bonus follows the odds that the letters so far start a phrase rather than another word.

    It counts letters, not tokens, so it means the same for characters and for pieces.
    """

    phrase_odds: float = 0.005
    """That a word is the phrase of a list of one. They fall with the square root of a list's length."""
    per_word: float = 10.0
    """The factor for each word of a phrase that has been written."""
    rarest_share: float = 1e-7
    """No start of a word counts as rarer, nor as rarer than one in a hundred for each of its letters."""
    most: float = 8.0
    """In logits."""
    most_for_pieces: float = 6.0
    """A piece that is forced wrongly spoils more than a letter does."""
    over_blank: float = 0.7
    """The share of the bonus that counts against blank: emitting early is easier to get wrong."""


@dataclass(slots=True)
class _Node:
    index: int
    words_before: int = -1
    letters: str = ""
    """Of the word under way."""
    children: dict[str, "_Node"] = field(default_factory=dict)
    fallback: "_Node | None" = None
    phrases: int = 0
    """How many pass through it."""
    ends_phrase: bool = False


class GraphMaker:
    def __init__(self, vocabulary: Vocabulary, language: Language, bonuses: Bonuses) -> None:
        self._language, self._bonuses, self._blank = language, bonuses, len(vocabulary.pieces)
        self._tokens: dict[str, list[int]] = {}
        """The tokens that write each lower-case text. Every start of such a text is a key too."""
        for token, surface in enumerate(vocabulary.surfaces):
            if surface and token != vocabulary.unknown and "\ufffd" not in surface:
                text = surface.lower()
                for length in range(1, len(text) + 1):
                    self._tokens.setdefault(text[:length], [])
                self._tokens[text].append(token)
        self._by_letter = all(len(text) == 1 for text in self._tokens)

    def graph(self, spellings: list[str], script: ScriptRule | None) -> PhraseGraph:
        nodes = _trie(spellings)
        bonuses = [self._bonus(node, len(spellings)) for node in nodes]
        room = MAX_GRAPH_BYTES - len(nodes) * NODE.itemsize - (script.moves.nbytes if script else 0)
        rows: list[tuple[int, int, int]] = []
        arcs: list[Arc] = []
        for node in nodes:
            first_arc = len(arcs)
            own = {
                token: (
                    token,
                    target.index,
                    bonuses[target.index],
                    bonuses[target.index] * self._bonuses.over_blank,
                )
                for text, target in self._continuations(node)
                for token in self._tokens[text]
            }
            if self._by_letter and node.letters:
                own |= {arc[0]: arc for arc in self._against_stray_letters(node, bonuses[node.index])}
            arcs += own.values()
            rows.append((first_arc, len(arcs), node.fallback.index if node.fallback else -1))
            if len(arcs) * ARC.itemsize > room:
                raise OptionError("The list to boost is too large for this model's vocabulary. Shorten it.")
        return PhraseGraph(np.array(rows, NODE), np.array(arcs, ARC), script=script)

    def _bonus(self, node: _Node, phrases: int) -> float:
        if not node.letters:
            return 0.0
        bonuses = self._bonuses
        odds = bonuses.phrase_odds * node.phrases / math.sqrt(phrases) * bonuses.per_word**node.words_before
        rarest = max(bonuses.rarest_share, 0.01 ** len(node.letters))
        bonus = math.log1p(odds / max(self._language.share_starting(node.letters), rarest))
        return min(bonus, bonuses.most if self._by_letter else bonuses.most_for_pieces)

    def _against_stray_letters(self, node: _Node, bonus: float) -> Iterator[Arc]:
        """Blank bids inside a word, and a space at its end. Not for pieces: blank could drop a whole word."""
        ends_word = node.ends_phrase or " " in node.children
        if ends_word:
            target = _step(node, " ")
            yield from ((token, target.index, bonus, 0.0) for token in self._tokens.get(" ", ()))
        if ends_word or not self._language.count(node.letters):
            yield self._blank, node.index, bonus, 0.0

    def _continuations(self, node: _Node) -> Iterator[tuple[str, _Node]]:
        """Each piece that follows the trie from `node`, and where it leads."""
        paths = [("", node)]
        while paths:
            text, reached = paths.pop()
            for character, child in reached.children.items():
                if (longer := text + character) in self._tokens:
                    yield longer, child
                    paths.append((longer, child))


def _step(node: _Node, character: str) -> _Node:
    while character not in node.children and node.fallback:
        node = node.fallback
    return node.children.get(character, node)


def _trie(spellings: list[str]) -> list[_Node]:
    """With Aho and Corasick's fallbacks, so that a phrase may start inside another."""
    root = _Node(0)
    nodes = [root]
    for spelling in spellings:
        node = root
        for character in " " + spelling:
            if character not in node.children:
                if character == " ":
                    nodes.append(_Node(len(nodes), node.words_before + 1))
                else:
                    nodes.append(_Node(len(nodes), node.words_before, node.letters + character))
                node.children[character] = nodes[-1]
            node = node.children[character]
            node.phrases += 1
        node.ends_phrase = True
    queue = deque([root])
    while queue:
        node = queue.popleft()
        for character, child in node.children.items():
            child.fallback = _step(node.fallback, character) if node.fallback else root
            queue.append(child)
    return nodes
