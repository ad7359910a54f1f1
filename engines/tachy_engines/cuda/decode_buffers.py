"""What goes up to the greedy loop for one batch, and the tokens that come down."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tachy_engines.backend import NO_TOKENS, Tokens
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.staging import Fields, Staging
from tachy_engines.errors import ModelError
from tachy_engines.phrase_graph import MAX_GRAPH_BYTES, GraphRoom, PhraseGraph

_ROW_FIELDS = "encoded_offset end_frame emission_offset nodes arcs slot resumes rates_spelling moves"
ROW = np.dtype([*((name, "<i4") for name in _ROW_FIELDS.split()), ("script_bonus", "<f4")])
_IDLE_ROW = np.array((0, 0, 0, -1, -1, -1, 0, 0, -1, 0), ROW)
EMISSION_BYTES = 16


class DecodeBuffers:
    """There is room for the most tokens that the rule allows, so none is ever dropped."""

    def __init__(
        self, gpu: Gpu, rows: int, frames: int, max_symbols: int, twin_of: "DecodeBuffers | None" = None
    ) -> None:
        request: Fields = {"rows": (ROW, (rows,)), "phrases": (np.uint8, (MAX_GRAPH_BYTES,))}
        reply: Fields = {"counts": (np.int32, (rows,)), "emissions": (np.int32, (frames * max_symbols, 4))}
        self.request: Staging = Staging(gpu, request, twin_of.request.device if twin_of else None)
        self.reply: Staging = Staging(gpu, reply, twin_of.reply.device if twin_of else None)
        self._max_symbols = max_symbols
        self.rows = self._phrase_bytes = self._emission_room = 0

    def describe(
        self,
        places: NDArray[np.int64],
        counts: NDArray[Any],
        phrases: Sequence[PhraseGraph | None],
        first_frames: ArrayLike = 0,
        slots: ArrayLike = -1,
    ) -> None:
        """Row i has counts[i] frames, which start at places[i] of the encoder's output."""
        self.rows, self._places = len(counts), np.asarray(places)
        self.request.host["rows"][:] = _IDLE_ROW
        rows = self.request.host["rows"][: self.rows]
        room = counts * self._max_symbols
        rows["encoded_offset"] = np.subtract(places, first_frames)
        rows["end_frame"] = np.add(counts, first_frames)
        rows["emission_offset"] = np.cumsum(room) - room
        rows["slot"] = slots
        rows["resumes"] = np.greater(first_frames, 0)
        self._emission_room = int(room.sum())
        self._phrase_bytes = self._place_phrases(rows, phrases) if any(phrases) else 0

    def place(self, row: int) -> int:
        """Where a row's frames start in the encoder's output."""
        return int(self._places[row])

    def upload(self, stream: Any) -> None:
        self.request.upload(self._phrase_bytes, stream)

    def download(self, stream: Any) -> None:
        self.reply.download(self._emission_room * EMISSION_BYTES, stream)

    def tokens(self) -> list[Tokens | ModelError]:
        """Copied out, so that the buffers may be used again."""
        counts, emissions = self.reply.host["counts"][: self.rows], self.reply.host["emissions"]
        offsets = self.request.host["rows"]["emission_offset"][: self.rows]
        results: list[Tokens | ModelError] = []
        for count, first in zip(counts.tolist(), offsets.tolist(), strict=True):
            if count > 0:
                own = emissions[first : first + count].T.copy()
                results.append(Tokens(own[0], own[1], own[2], own[3].view(np.float32)))
            elif count == 0:
                results.append(NO_TOKENS)
            else:
                results.append(
                    ModelError("The model's numbers overflowed on this audio. Use --precision fp32.")
                )
        return results

    def _place_phrases(self, rows: NDArray[Any], phrases: Sequence[PhraseGraph | None]) -> int:
        room = GraphRoom()
        if not all(map(room.admit, phrases)):
            raise ValueError("The phrase graphs of one batch pass MAX_GRAPH_BYTES.")
        for graph, offset in room.offsets.items():
            own = np.array([one is graph for one in phrases])
            for name, table in zip(("nodes", "arcs", "moves"), graph.tables, strict=False):
                self.request.host["phrases"][offset : offset + table.nbytes] = table.ravel().view(np.uint8)
                rows[name][own] = offset
                offset += table.nbytes
            rows["rates_spelling"][own] = graph.rates_spelling
            rows["script_bonus"][own] = graph.script.bonus if graph.script else 0
        return room.used
