"""The automaton that the greedy step follows to favour phrases."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NODE = np.dtype([("first_arc", "<i4"), ("end_arc", "<i4"), ("fallback", "<i4")])
ARC = np.dtype([("token", "<i4"), ("target", "<i4"), ("bonus", "<f4"), ("bonus_over_blank", "<f4")])

MAX_GRAPH_BYTES = 4 << 20
"""Room for the distinct graphs of one batch, and so the limit for a single one."""


@dataclass(frozen=True, eq=False)
class PhraseGraph:
    """A row starts at node 0. Its live arcs are those of its node and of that node's chain of fallbacks,
    which ends at -1.

    At each step every live arc bids its token's logit plus a bonus: `bonus_over_blank` where the model's
    own choice is blank, `bonus` elsewhere. The highest bid wins if it beats the model's own choice; among
    equal bids the lowest token does. An emitted token moves the row along the first live arc that carries
    it, or to node 0. The arcs of one node carry distinct tokens. One may carry blank, which moves no row.

    A row with a graph reports each token's probability among the tokens other than blank. That leaves the
    model's doubt about what to write, without its doubt about the frame to write it in.
    """

    nodes: NDArray[np.void]
    arcs: NDArray[np.void]

    @property
    def nbytes(self) -> int:
        return self.nodes.nbytes + self.arcs.nbytes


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
