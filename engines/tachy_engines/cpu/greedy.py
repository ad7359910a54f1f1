"""Batched greedy search on the CPU. cuda/kernels/greedy.cu applies the same rule on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import NO_TOKENS, Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.cpu.session import open_session
from tachy_engines.graphs.head import NO_TOKEN, decoder_graph, joint_graph, state_width
from tachy_engines.options import EngineOptions
from tachy_engines.phrase_graph import PhraseGraph, ScriptRule

WINDOW = 4
"""Frames scored in one joint call. They all hold until a token changes the prediction."""

Floats = NDArray[np.float32]
Emission = tuple[int, int, int, float]


@dataclass(slots=True)
class Cursor:
    """Where a row's search stands. A live stream keeps its own from chunk to chunk."""

    state: Floats
    token: int
    """Emitted, but not yet seen by the predictor."""
    frame: int = 0
    symbols: int = 0
    node: int = 0
    script: int = 0


class GreedySearch:
    def __init__(self, checkpoint: Checkpoint, options: EngineOptions, root: Path | None = None) -> None:
        self._head = checkpoint.config.head
        self.decoder = open_session(
            checkpoint, {"graph": "decoder"}, partial(decoder_graph, checkpoint), options, root
        )
        self.joint = open_session(
            checkpoint, {"graph": "joint"}, partial(joint_graph, checkpoint), options, root
        )

    def start(self) -> Cursor:
        return Cursor(np.zeros(state_width(self._head), np.float32), self._head.blank)

    def decode(
        self,
        encoded: Sequence[Floats],
        phrases: Sequence[PhraseGraph | None],
        cursors: Sequence[Cursor] | None = None,
        first_frames: Sequence[int] | None = None,
    ) -> list[Tokens]:
        """Rows start afresh at frame 0, unless `cursors` carry them on from `first_frames`."""
        cursors = cursors or [self.start() for _ in encoded]
        lengths = np.array([len(frames) for frames in encoded])
        offsets = np.cumsum(lengths) - lengths - (first_frames or 0)
        ends = (lengths + (first_frames or 0)).tolist()
        frames = np.concatenate(encoded)
        emitted: list[list[Emission]] = [[] for _ in encoded]
        while active := [row for row, cursor in enumerate(cursors) if cursor.frame < ends[row]]:
            starts = offsets[active] + [cursors[row].frame for row in active]
            window = np.minimum(starts[:, None] + np.arange(WINDOW), len(frames) - 1).astype(np.int32)
            prediction = self._predict([cursors[row] for row in active])
            (logits,) = self.joint.run(None, {"encoded": frames, "frames": window, "prediction": prediction})
            for row, row_logits in zip(active, logits, strict=True):
                if emission := self._advance(cursors[row], row_logits, ends[row], phrases[row]):
                    emitted[row].append(emission)
        return [_as_tokens(row) for row in emitted]

    def score(self, encoded: Floats, tokens: Tokens) -> Floats:
        """The log-probabilities of tokens that were chosen elsewhere, at their own frames."""
        cursor = self.start()
        log_probs = np.empty(len(tokens.ids), np.float32)
        for index, token in enumerate(tokens.ids.tolist()):
            inputs = {"frames": tokens.frames[None, index : index + 1], "prediction": self._predict([cursor])}
            (logits,) = self.joint.run(None, {"encoded": encoded, **inputs})
            log_probs[index] = _log_prob(logits[0, 0, : self._head.blank + 1], token)
            cursor.token = token
        return log_probs

    def _predict(self, cursors: list[Cursor]) -> Floats:
        tokens = np.array([cursor.token for cursor in cursors], np.int32)
        state = np.array([cursor.state for cursor in cursors])
        prediction, next_state = self.decoder.run(None, {"tokens": tokens, "state": state})
        for cursor, row in zip(cursors, next_state, strict=True):
            cursor.state[:] = row
            cursor.token = NO_TOKEN
        return prediction

    def _advance(
        self, cursor: Cursor, window: Floats, end: int, phrases: PhraseGraph | None
    ) -> Emission | None:
        """Follow blanks through the window, as far as its first token."""
        head, start = self._head, cursor.frame
        while cursor.frame < min(end, start + len(window)):
            frame = cursor.frame
            logits = window[frame - start, : head.blank + 1]
            token = own = kept = int(logits.argmax())
            if phrases is not None:
                kept, score = _in_script(phrases.script, cursor.script, logits, own)
                token = _boosted(phrases, cursor.node, logits, kept, score)
            jump = 0
            if head.durations:
                jump = head.durations[int(window[frame - start, head.blank + 1 : head.outputs].argmax())]
            cursor.symbols += 1
            if jump or token == head.blank or cursor.symbols == head.max_symbols:
                cursor.frame, cursor.symbols = frame + max(jump, 1), 0
            if token != head.blank:
                cursor.token = token
                if phrases is not None:
                    cursor.node = _follow(phrases, cursor.node, token)
                    if phrases.script:
                        cursor.script = int(phrases.script.moves["target"][cursor.script, token])
                    logits = logits[: head.blank] if phrases.rates_spelling else logits
                log_prob = _log_prob(logits, own if token == kept else token)
                return token, frame, jump if head.durations else 1, log_prob
        return None


def _log_prob(logits: Floats, token: int) -> float:
    peak = logits.max()
    return float(logits[token] - peak - np.log(np.exp(logits - peak).sum()))


def _live_arcs(phrases: PhraseGraph, node: int) -> list[NDArray[np.void]]:
    arcs = []
    while node >= 0:
        first, end, node = phrases.nodes[node].item()
        if end > first:
            arcs.append(phrases.arcs[first:end])
    return arcs


def _in_script(rule: ScriptRule | None, state: int, logits: Floats, own_choice: int) -> tuple[int, float]:
    if rule and (ranks := rule.moves["rank"][state])[own_choice] < 0:
        bids = np.where(ranks > 0, logits + rule.bonus, -np.inf)
        if bids.max() > logits[own_choice]:
            return int(bids.argmax()), bids.max()
    return own_choice, logits[own_choice]


def _boosted(phrases: PhraseGraph, node: int, logits: Floats, own_choice: int, own_score: float) -> int:
    bonus = "bonus_over_blank" if own_choice == len(logits) - 1 else "bonus"
    bids = np.full_like(logits, -np.inf)
    for arcs in _live_arcs(phrases, node):
        tokens = arcs["token"]
        bids[tokens] = np.maximum(bids[tokens], logits[tokens] + arcs[bonus])
    winner = int(bids.argmax())
    return winner if bids[winner] > own_score else own_choice


def _follow(phrases: PhraseGraph, node: int, token: int) -> int:
    for arcs in _live_arcs(phrases, node):
        if len(targets := arcs["target"][arcs["token"] == token]):
            return int(targets[0])
    return 0


def _as_tokens(emitted: list[Emission]) -> Tokens:
    if not emitted:
        return NO_TOKENS
    columns = zip(*emitted, strict=True)
    return Tokens._make(map(np.array, columns, (part.dtype for part in NO_TOKENS)))
