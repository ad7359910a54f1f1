"""Boosting's first stage: phrases to the graph that the greedy step follows.

The phrases form a trie of characters. Its arcs are the pieces that the model's tokenizer makes of each word.
Other splits are not favoured: the model has never written them, and goes astray after one.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping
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
    after_phrase: float = 4.0
    """For ending the word where a rare phrase ends, with a model of pieces."""
    over_blank: float = 0.7
    """The share of the bonus that counts against blank: emitting early is easier to get wrong."""


BONUSES_FOR_PIECES = Bonuses(rarest_share=1e-6)
"""A wrong piece leads a model further astray than a wrong letter, and a long list has many rare starts."""


@dataclass(slots=True)
class _Node:
    index: int
    words_before: int = -1
    letters: str = ""
    """Of the word under way."""
    children: dict[str, "_Node"] = field(default_factory=dict)
    pieces: dict[int, int] = field(default_factory=dict)
    """The index of the node that each token leads to."""
    fallback: "_Node | None" = None
    phrases: int = 0
    """How many pass through it."""
    ends_phrase: bool = False


class GraphMaker:
    def __init__(self, vocabulary: Vocabulary, bonuses: Bonuses) -> None:
        self._vocabulary, self._bonuses = vocabulary, bonuses
        self._blank = len(vocabulary.pieces)
        self._texts = {
            token: surface.lower()
            for token, surface in enumerate(vocabulary.surfaces)
            if surface and token != vocabulary.unknown and "\ufffd" not in surface
        }
        self._spaces = [token for token, text in self._texts.items() if text == " "]
        self._word_ends = [token for token, text in self._texts.items() if not text[0].isalnum()]
        self._by_letter = writes_letters(vocabulary)

    def graph(self, phrases: Mapping[str, str], language: Language, script: ScriptRule | None) -> PhraseGraph:
        """`phrases` gives the way to write each phrase, by its lower-case spelling."""
        nodes = _trie(sorted(phrases))
        for written in phrases.values():
            self._add_pieces(nodes[0], written)
        bonuses = [self._bonus(node, len(phrases), language) for node in nodes]
        over_blank = self._bonuses.over_blank
        rows: list[tuple[int, int, int]] = []
        arcs: list[Arc] = []
        for node in nodes:
            own = {
                token: (token, target, bonuses[target], bonuses[target] * over_blank)
                for token, target in node.pieces.items()
            }
            fallback = node.fallback.index if node.fallback else -1
            if self._by_letter and node.letters:
                own |= {
                    arc[0]: arc for arc in self._against_stray_letters(node, bonuses[node.index], language)
                }
            elif fallback == 0 and node.ends_phrase and language.seldom_starts(node.letters):
                fallback = len(nodes)
            rows.append((len(arcs), len(arcs) + len(own), fallback))
            arcs += own.values()
        if any(fallback == len(nodes) for _, _, fallback in rows):
            ending = self._against_stray_pieces(arcs[: rows[0][1]])
            rows.append((len(arcs), len(arcs) + len(ending), 0))
            arcs += ending
        graph = PhraseGraph(np.array(rows, NODE), np.array(arcs, ARC), script=script)
        if graph.nbytes > MAX_GRAPH_BYTES:
            raise OptionError("The list to boost is too large for this model's vocabulary. Shorten it.")
        return graph

    def _add_pieces(self, node: _Node, written: str) -> None:
        for word in written.split():
            text, path = " " + word.lower(), [node]
            for character in text:
                path.append(node := node.children[character])
            for form in dict.fromkeys((word, word.lower(), word.capitalize())):
                place = 0
                for token in self._vocabulary.encode(form):
                    if not (piece := self._texts.get(token)) or not text.startswith(piece, place):
                        break
                    path[place].pieces[token] = path[place + len(piece)].index
                    place += len(piece)

    def _bonus(self, node: _Node, phrases: int, language: Language) -> float:
        if not node.letters:
            return 0.0
        bonuses = self._bonuses
        odds = bonuses.phrase_odds * node.phrases / math.sqrt(phrases) * bonuses.per_word**node.words_before
        rarest = max(bonuses.rarest_share, 0.01 ** len(node.letters))
        bonus = math.log1p(odds / max(language.share_starting(node.letters), rarest))
        return min(bonus, bonuses.most)

    def _against_stray_letters(self, node: _Node, bonus: float, language: Language) -> Iterator[Arc]:
        """Blank bids inside a word, and a space at its end. Not for pieces: blank could drop a whole word."""
        ends_word = node.ends_phrase or " " in node.children
        if ends_word:
            target = _step(node, " ")
            yield from ((token, target.index, bonus, 0.0) for token in self._spaces)
        if ends_word or not language.count(node.letters):
            yield self._blank, node.index, bonus, 0.0

    def _against_stray_pieces(self, first_pieces: list[Arc]) -> list[Arc]:
        """The arcs of one node, behind all rare phrases: for whatever ends a word, or starts a phrase."""
        bonus = self._bonuses.after_phrase
        arcs = {token: (token, 0, bonus, 0.0) for token in (*self._word_ends, self._blank)}
        for token, target, own_bonus, over_blank in first_pieces:
            arcs[token] = token, target, bonus + own_bonus, over_blank
        return list(arcs.values())


def writes_letters(vocabulary: Vocabulary) -> bool:
    """Rather than word pieces."""
    return all(
        len(text) <= 1 for token, text in enumerate(vocabulary.surfaces) if token != vocabulary.unknown
    )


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
