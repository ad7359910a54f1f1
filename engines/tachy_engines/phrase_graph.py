"""The automaton that the greedy step follows to favour phrases, or a script."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

NODE = np.dtype([("first_arc", "<i4"), ("end_arc", "<i4"), ("fallback", "<i4")])
ARC = np.dtype([("token", "<i4"), ("target", "<i4"), ("bonus", "<f4"), ("bonus_over_blank", "<f4")])
MOVE = np.dtype([("target", "i1"), ("rank", "i1")])

MAX_GRAPH_BYTES = 4 << 20
"""Room for the distinct graphs of one batch, and so the limit for a single one."""


@dataclass(frozen=True, eq=False)
class ScriptRule:
    """A row starts in state 0, and each emitted token moves it to its `target`.

    Where the model's own choice has a negative `rank`, the best token of positive rank gets `bonus`. If it
    then leads, it stands as the model's own choice, with that score, for phrases to bid against. It reports
    the probability of the token that gave way, since doubt about the script is no doubt about the word.

    Arcs could not do this: their bonus would either count against marks and digits, or go to them too.
    """

    moves: NDArray[np.void]
    """[states, tokens and blank]"""
    bonus: float


@dataclass(frozen=True, eq=False)
class PhraseGraph:
    """A row starts at node 0. Its live arcs are those of its node and of that node's chain of fallbacks,
    which ends at -1.

    At each step every live arc bids its token's logit plus a bonus: `bonus_over_blank` where the model's
    own choice is blank, `bonus` elsewhere. The highest bid wins if it beats the model's own choice; among
    equal bids the lowest token does. An emitted token moves the row along the first live arc that carries
    it, or to node 0. The arcs of one node carry distinct tokens. One may carry blank, which moves no row.
    """

    nodes: NDArray[np.void]
    arcs: NDArray[np.void]
    rates_spelling: bool = True
    """Whether the row reports each token's probability among the tokens other than blank. That leaves the
    model's doubt about what to write, without its doubt about the frame to write it in."""
    script: ScriptRule | None = None

    @property
    def tables(self) -> list[NDArray[np.void]]:
        return [self.nodes, self.arcs, self.script.moves] if self.script else [self.nodes, self.arcs]

    @cached_property
    def nbytes(self) -> int:
        """Rounded up, so that a graph behind this one is aligned."""
        return -(-sum(table.nbytes for table in self.tables) // 4) * 4


NO_PHRASES = PhraseGraph(np.array([(0, 0, -1)], NODE), np.empty(0, ARC), rates_spelling=False)
"""To carry a script rule alone. By itself it changes nothing."""


class GraphRoom:
    """Counts the distinct graphs of one batch against MAX_GRAPH_BYTES."""

    def __init__(self) -> None:
        self.offsets: dict[PhraseGraph, int] = {}
        self.used = 0

    def admit(self, graph: PhraseGraph | None) -> bool:
        if graph is None or graph in self.offsets:
            return True
        if self.used + graph.nbytes > MAX_GRAPH_BYTES:
            return False
        self.offsets[graph] = self.used
        self.used += graph.nbytes
        return True
