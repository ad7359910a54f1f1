"""The lattice of one utterance, compiled by Numba. Each function releases the GIL.

`logits` are padded; `labels`, `weights`, `alpha` and `beta` have the utterance's own size. The row
functions cover frames [first, last), so that threads can share an utterance.
"""

from collections.abc import Callable
from math import exp, inf, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy_engines.errors import OptionError
from tachy_engines.lattice.problem import TRAIN_INSTALL_HINT

try:
    import numba as numba
except ImportError:
    raise OptionError(f"Losses on the CPU need Numba. {TRAIN_INSTALL_HINT}") from None

Array = NDArray[Any]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # A read-only installation has nowhere to cache.
        return numba.njit(nogil=True)(function)


@compiled
def log_sum_exp(values: Array) -> float:
    best = values[0]
    for value in values:
        if value > best:
            best = value
    if best == -inf:
        return values.sum()  # Keeps a NaN.
    total = 0.0
    for value in values:
        total += exp(value - best)
    return best + log(total)


@compiled
def transducer_arcs(
    logits: Array, labels: Array, arcs: Array, tokens: int, blank: int, sigma: float,
    norms: Array, weights: Array, first: int, last: int,
) -> None:  # fmt: skip
    frames, states, _ = weights.shape
    timed = logits.shape[2] > tokens
    for t in range(first, last):
        for u in range(states):
            row = logits[t, u]
            norms[t, u] = log_sum_exp(row[:tokens])
            duration_norm = log_sum_exp(row[tokens:]) if timed else 0.0
            for k in range(len(arcs)):
                advance, emits = arcs[k, 0], arcs[k, 1]
                # A path ends with a blank, and a blank always advances.
                allowed = (u + 1 < states and t + advance < frames) if emits else advance > 0
                weight = -inf
                if allowed:
                    weight = row[labels[u] if emits else blank] - norms[t, u] - sigma
                    if timed:
                        weight += row[tokens + k // 2] - duration_norm
                weights[t, u, k] = weight


@compiled
def ctc_arcs(
    logits: Array, labels: Array, blank: int, norms: Array, weights: Array, first: int, last: int
) -> None:
    states = weights.shape[1]
    for t in range(first, last):
        norms[t, 0] = log_sum_exp(logits[t])
        for s in range(states):
            for step in range(3):
                to = s + step
                allowed = to < states and (step < 2 or (s % 2 == 1 and labels[s // 2] != labels[to // 2]))
                weights[t, s, step] = (
                    logits[t, labels[to // 2] if to % 2 else blank] - norms[t, 0] if allowed else -inf
                )


@compiled
def sweep_forward(weights: Array, arcs: Array, alpha: Array) -> None:
    frames, states, _ = weights.shape
    terms = np.empty(len(arcs))
    alpha[:] = -inf
    alpha[0, 0] = 0.0
    for t in range(frames + 1):
        for s in range(0 if t else 1, states):
            for k in range(len(arcs)):
                t0, s0 = t - arcs[k, 0], s - arcs[k, 1]
                terms[k] = alpha[t0, s0] + weights[t0, s0, k] if 0 <= t0 < frames and s0 >= 0 else -inf
            alpha[t, s] = log_sum_exp(terms)


@compiled
def sweep_backward(weights: Array, arcs: Array, final_states: int, beta: Array) -> None:
    frames, states, _ = weights.shape
    terms = np.empty(len(arcs))
    beta[:] = -inf
    for s in range(max(0, states - final_states), states):
        beta[frames, s] = 0.0
    for t in range(frames - 1, -1, -1):
        for s in range(states - 1, -1, -1):
            for k in range(len(arcs)):
                t1, s1 = t + arcs[k, 0], s + arcs[k, 1]
                terms[k] = beta[t1, s1] + weights[t, s, k] if t1 <= frames and s1 < states else -inf
            beta[t, s] = log_sum_exp(terms)


@compiled
def _write_softmax(row: Array, norm: float, mass: float, out: Array) -> None:
    for v in range(len(row)):
        out[v] = mass * exp(row[v] - norm)


@compiled
def _clamp_and_scale(out: Array, clamp: float, scale: float) -> None:
    for v in range(len(out)):
        out[v] = scale * (clamp if out[v] > clamp else -clamp if out[v] < -clamp else out[v])


@compiled
def transducer_gradient(
    logits: Array, labels: Array, arcs: Array, tokens: int, blank: int, fastemit: float,
    norms: Array, weights: Array, alpha: Array, beta: Array, clamp: float, scale: float,
    gradient: Array, first: int, last: int,
) -> None:  # fmt: skip
    """`gradient` starts as zeros."""
    frames, states, _ = weights.shape
    timed = logits.shape[2] > tokens
    negligible = np.finfo(gradient.dtype).tiny
    masses = np.empty(len(arcs))
    for t in range(first, last):
        for u in range(states):
            for k in range(len(arcs)):
                t1, u1 = t + arcs[k, 0], u + arcs[k, 1]
                masses[k] = 0.0
                if t1 <= frames and u1 < states:
                    masses[k] = exp(alpha[t, u] + weights[t, u, k] + beta[t1, u1] - beta[0, 0])
            through = masses.sum()
            if through < negligible:
                continue
            row, out = logits[t, u], gradient[t, u]
            blank_mass, label_mass = masses[::2].sum(), masses[1::2].sum() * (1 + fastemit)
            _write_softmax(row[:tokens], norms[t, u], blank_mass + label_mass, out[:tokens])
            out[blank] -= blank_mass
            if u + 1 < states:
                out[labels[u]] -= label_mass
            if timed:
                _write_softmax(row[tokens:], log_sum_exp(row[tokens:]), through, out[tokens:])
                for k in range(len(arcs)):
                    out[tokens + k // 2] -= masses[k]
            _clamp_and_scale(out, clamp, scale)


@compiled
def ctc_gradient(
    logits: Array, labels: Array, blank: int, norms: Array, alpha: Array, beta: Array,
    clamp: float, scale: float, gradient: Array, first: int, last: int,
) -> None:  # fmt: skip
    for t in range(first, last):
        _write_softmax(logits[t], norms[t, 0], 1.0, gradient[t])
        for s in range(alpha.shape[1]):
            mass = exp(alpha[t + 1, s] + beta[t + 1, s] - beta[0, 0])
            gradient[t, labels[s // 2] if s % 2 else blank] -= mass
        _clamp_and_scale(gradient[t], clamp, scale)
