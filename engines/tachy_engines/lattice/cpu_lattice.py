"""A batch of lattices on the CPU, shared out among threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from tachy_engines.lattice import cpu_kernels as kernels
from tachy_engines.lattice.cpu_kernels import Array
from tachy_engines.lattice.problem import Rule, Shape, Targets

_LOGITS_PER_TASK = 1 << 19


class Utterance(NamedTuple):
    labels: Array
    norms: Array
    weights: Array
    alpha: Array
    beta: Array


class CpuLattice:
    """Runs both sweeps when made. `logits` are contiguous float32 or float64, and `targets` are checked."""

    def __init__(self, rule: Rule, shape: Shape, logits: Array, targets: Targets, threads: int) -> None:
        self._rule, self._shape = rule, shape
        self._frames_per_task = max(1, _LOGITS_PER_TASK // logits[0, 0].size)
        self._threads = threads if logits.size > _LOGITS_PER_TASK else 1
        self._arcs = np.array(rule.arcs, np.int64)
        self.utterances = [
            self._allocate(labels[:count], frames) for labels, frames, count in zip(*targets, strict=True)
        ]
        self._run([task for row in range(shape.batch) for task in self._arc_tasks(row, logits[row])])
        final_states = 2 if rule.ctc else 1
        self._run(
            [partial(kernels.sweep_forward, u.weights, self._arcs, u.alpha) for u in self.utterances]
            + [
                partial(kernels.sweep_backward, u.weights, self._arcs, final_states, u.beta)
                for u in self.utterances
            ]
        )
        likelihoods = np.array([u.beta[0, 0] for u in self.utterances])
        self.losses: Array = (-(1 + rule.fastemit) * likelihoods).astype(logits.dtype)

    def gradient(self, logits: Array, scales: Array) -> Array:
        """Of the losses, each weighted by its scale. Keeping `logits` would stop autograd freeing them."""
        gradient = np.zeros(logits.shape, logits.dtype)
        self._run(
            [
                task
                for row in np.flatnonzero(self.losses != np.inf).tolist()
                for task in self._gradient_tasks(row, logits[row], float(scales[row]), gradient[row])
            ]
        )
        return gradient

    def _allocate(self, labels: Array, frames: int) -> Utterance:
        states = self._rule.states(len(labels))
        norms = np.empty((frames, 1 if self._rule.ctc else states))
        alpha, beta = np.empty((2, frames + 1, states))
        return Utterance(labels, norms, np.empty((frames, states, len(self._arcs))), alpha, beta)

    def _arc_tasks(self, row: int, logits: Array) -> list[Callable[[], None]]:
        u, shape = self.utterances[row], self._shape
        if self._rule.ctc:
            return self._split(
                row, partial(kernels.ctc_arcs, logits, u.labels, shape.blank, u.norms, u.weights)
            )
        lattice = (logits, u.labels, self._arcs, shape.tokens, shape.blank, float(self._rule.sigma))
        return self._split(row, partial(kernels.transducer_arcs, *lattice, u.norms, u.weights))

    def _gradient_tasks(self, row: int, logits: Array, scale: float, out: Array) -> list[Callable[[], None]]:
        u, shape = self.utterances[row], self._shape
        common = (u.alpha, u.beta, float(self._rule.clamp), scale, out)
        if self._rule.ctc:
            return self._split(
                row, partial(kernels.ctc_gradient, logits, u.labels, shape.blank, u.norms, *common)
            )
        lattice = (logits, u.labels, self._arcs, shape.tokens, shape.blank, float(self._rule.fastemit))
        return self._split(row, partial(kernels.transducer_gradient, *lattice, u.norms, u.weights, *common))

    def _split(self, row: int, kernel: Callable[[int, int], None]) -> list[Callable[[], None]]:
        frames, step = len(self.utterances[row].weights), self._frames_per_task
        return [partial(kernel, first, min(first + step, frames)) for first in range(0, frames, step)]

    def _run(self, tasks: Sequence[Callable[[], None]]) -> None:
        if self._threads == 1:
            for task in tasks:
                task()
            return
        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(lambda task: task(), tasks))
