"""Everything after the frozen encoder, on the CPU: free decoding, and decoding held to known labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import NO_TOKENS, Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import Wav2Vec2Config
from tachy_engines.cpu.greedy import GreedySearch
from tachy_engines.cpu.session import open_session
from tachy_engines.errors import ModelError
from tachy_engines.graphs import wav2vec2
from tachy_engines.graphs.builder import Arithmetic, Graph
from tachy_engines.graphs.head import NO_TOKEN, state_width
from tachy_engines.graphs.layers import linear
from tachy_engines.lattice.best_path import best_path
from tachy_engines.lattice.problem import Rule
from tachy_engines.options import EngineOptions

Floats = NDArray[np.float32]
Barred = Sequence[tuple[int, int]]
"""Places among the labels, each with a token that may not compete with the label there."""

_LOGITS_AT_ONCE = 1 << 22
_UNHEARD, _UNHEARD_SLOPE = -5.0, 0.1
"""Below this a label scores much the same anywhere, so unspoken words leave real ones their frames."""
_STANDSTILL_PENALTY = 20.0
"""For a label that takes no time in a TDT without such a duration, so that any text fits any audio."""


class Head:
    def __init__(self, checkpoint: Checkpoint, options: EngineOptions) -> None:
        options = replace(options, precision=None)  # The precision is the encoder's.
        self._config = checkpoint.config.head
        self._greedy = GreedySearch(checkpoint, options)
        self._decoder, self._joint = self._greedy.decoder, self._greedy.joint
        build = partial(_projection_graph, checkpoint)
        self._projection = open_session(checkpoint, {"graph": "projection"}, build, options)

    def project(self, features: Floats) -> Floats:
        """One clip, from the frozen encoder's output to the joint's input."""
        if not np.isfinite(features).all():
            raise ModelError("The encoder gave NaN or infinity. Use --precision fp32.")
        if not len(features):
            return np.zeros((0, self._config.joint_width), np.float32)
        given = {"features": features[None], "counts": np.array([len(features)], np.int32)}
        inputs = {argument.name: given[argument.name] for argument in self._projection.get_inputs()}
        return self._projection.run(None, inputs)[0][0]

    def decode(self, clips: Sequence[Floats]) -> list[Tokens]:
        return self._greedy.decode(clips, [None] * len(clips)) if clips else []

    def predict(self, sequences: Sequence[Sequence[int]]) -> list[Floats]:
        """The predictor's output for each sequence, before its first token and after every one."""
        tokens = np.full((max(map(len, sequences)) + 1, len(sequences)), NO_TOKEN, np.int32)
        for row, sequence in enumerate(sequences):
            tokens[: len(sequence) + 1, row] = [self._config.blank, *sequence]
        state = np.zeros((len(sequences), state_width(self._config)), np.float32)
        outputs = [
            np.empty((len(sequence) + 1, self._config.joint_width), np.float32) for sequence in sequences
        ]
        for step, column in enumerate(tokens):
            rows = np.flatnonzero(column != NO_TOKEN)
            predictions, state[rows] = self._decoder.run(None, {"tokens": column[rows], "state": state[rows]})
            for row, prediction in zip(rows.tolist(), predictions, strict=True):
                outputs[row][step] = prediction
        return outputs

    def align(
        self, frames: Floats, predictions: Floats, labels: Sequence[int], barred: Barred = ()
    ) -> Tokens:
        """The best path that emits `labels`. More speech may follow, so it need not end with a blank.

        Its probabilities are the model's own, unless a token is `barred`: the others then share its part.
        """
        if not labels:
            return NO_TOKENS
        durations = self._config.durations
        blank, label, timing = self._scores(frames, predictions, labels, barred)
        eased = np.maximum(label, _UNHEARD + _UNHEARD_SLOPE * (label - _UNHEARD))
        arcs, weights = [], []
        for k, (advance, emits) in enumerate(Rule(durations=durations).arcs):
            if advance or emits:
                arcs.append((advance, emits))
                weights.append((eased if emits else blank) + (timing[..., k // 2] if durations else 0))
        if (0, 1) not in arcs:
            arcs.append((0, 1))
            weights.append(eased - _STANDSTILL_PENALTY)
        stacked = np.stack(weights, axis=-1)
        stacked[-1, -1] = 0
        emitted, advances = (np.array(part, np.int32) for part in best_path(stacked, arcs))
        spans = advances if durations else np.ones_like(advances)
        return Tokens(np.array(labels, np.int32), emitted, spans, label[emitted, np.arange(len(labels))])

    def _scores(
        self, frames: Floats, predictions: Floats, labels: Sequence[int], barred: Barred
    ) -> tuple[Floats, Floats, Floats]:
        """At each node, the log-probabilities of the blank, of the next label and of each duration."""
        head, states = self._config, len(predictions)
        following = np.array([*labels, head.blank])
        scores = np.empty((len(frames), states, 2 + len(head.durations)), np.float32)
        step = max(1, _LOGITS_AT_ONCE // (states * max(head.outputs, head.joint_width)))
        for first in range(0, len(frames), step):
            part, out = frames[first : first + step], scores[first : first + step]
            window = np.tile(np.arange(len(part), dtype=np.int32), (states, 1))
            (logits,) = self._joint.run(None, {"encoded": part, "frames": window, "prediction": predictions})
            for place, token in barred:
                logits[place, :, token] = -np.inf
            tokens = _log_softmax(logits[..., : head.blank + 1])
            out[..., 0], out[..., 1] = tokens[..., -1].T, tokens[np.arange(states), :, following].T
            if head.durations:
                out[..., 2:] = _log_softmax(logits[..., head.blank + 1 : head.outputs]).swapaxes(0, 1)
        return scores[..., 0], scores[..., 1], scores[..., 2:]


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _projection_graph(checkpoint: Checkpoint, arithmetic: Arithmetic) -> Graph:
    encoder, weights = checkpoint.config.encoder, checkpoint.weights
    graph = Graph("projection", arithmetic)
    x = graph.input("features", np.float32, ["rows", "features", encoder.width])
    if isinstance(encoder, Wav2Vec2Config):
        x = wav2vec2.adapt(x, graph.input("counts", np.int32, ["rows"]), encoder, weights)
    graph.output(
        "encoded", linear(x, weights, "joint.enc"), ["rows", "frames", checkpoint.config.head.joint_width]
    )
    return graph
