"""The losses as their papers write them, in float64 loops, and seeded cases to compare on."""

import itertools
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    frame_counts: np.ndarray
    label_counts: np.ndarray


def make_case(kind, frame_counts, label_counts, tokens, blank=-1, durations=(), seed=0, spread=2.0):
    rng = np.random.default_rng(seed)
    batch, frames, labels = len(frame_counts), max(frame_counts), max(label_counts)
    shape = (batch, frames, tokens) if kind == "ctc" else (batch, frames, labels + 1, tokens + len(durations))
    return Case(
        (spread * rng.standard_normal(shape)).astype(np.float32),
        rng.choice(np.delete(np.arange(tokens), blank), (batch, labels)).astype(np.int32),
        np.array(frame_counts, np.int32),
        np.array(label_counts, np.int32),
    )


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def transducer_arcs(frames, labels, blank, durations):
    """(t, u, token, duration's index, next t, next u), with the arcs into a node before those out of it."""
    for t, u in itertools.product(range(frames), range(len(labels) + 1)):
        for i, d in enumerate(durations) if durations else [(None, 1)]:
            if d > 0 and t + d <= frames:
                yield t, u, blank, i, t + d, u
        for i, d in enumerate(durations) if durations else [(None, 0)]:
            if u < len(labels) and t + d < frames:
                yield t, u, labels[u], i, t + d, u + 1


def transducer(logits, labels, blank, durations=(), sigma=0.0, fastemit=0.0):
    """Loss, gradient, alpha and beta of one unpadded utterance."""
    frames, tokens = len(logits), logits.shape[-1] - len(durations)
    token_scores = log_softmax(logits[..., :tokens])
    duration_scores = log_softmax(logits[..., tokens:]) if durations else None
    arcs = list(transducer_arcs(frames, labels, blank % tokens, durations))
    weights = [
        token_scores[t, u, token] - sigma + (duration_scores[t, u, i] if durations else 0)
        for t, u, token, i, _, _ in arcs
    ]
    alpha, beta = np.full((2, frames + 1, len(labels) + 1), -np.inf)
    alpha[0, 0] = beta[-1, -1] = 0
    for (t, u, _, _, t1, u1), weight in zip(arcs, weights, strict=True):
        alpha[t1, u1] = np.logaddexp(alpha[t1, u1], alpha[t, u] + weight)
    for (t, u, _, _, t1, u1), weight in zip(arcs[::-1], weights[::-1], strict=True):
        beta[t, u] = np.logaddexp(beta[t, u], beta[t1, u1] + weight)
    likelihood, gradient = alpha[-1, -1], np.zeros_like(logits)
    if likelihood == -np.inf:
        return np.inf, gradient, alpha, beta
    for (t, u, token, i, t1, u1), weight in zip(arcs, weights, strict=True):
        mass = np.exp(alpha[t, u] + weight + beta[t1, u1] - likelihood)
        gradient[t, u, token] -= mass * (1 + fastemit * (u1 > u))
        if durations:
            gradient[t, u, tokens + i] -= mass
    for part, scores in ((gradient[..., :tokens], token_scores), (gradient[..., tokens:], duration_scores)):
        if scores is not None:
            part -= np.exp(scores) * part.sum(-1, keepdims=True)
    return -(1 + fastemit) * likelihood, gradient, alpha, beta


def ctc(logits, labels, blank):
    scores, frames = log_softmax(logits), len(logits)
    states = [blank, *(token for label in labels for token in (label, blank))]
    arcs = [
        (t, s, to)
        for t, s in itertools.product(range(frames), range(len(states)))
        for to in range(s, min(s + 3, len(states)))
        if to < s + 2 or states[to] != states[s]
    ]
    alpha, beta = np.full((2, frames + 1, len(states)), -np.inf)
    alpha[0, 0] = beta[-1, -2:] = 0
    for t, s, to in arcs:
        alpha[t + 1, to] = np.logaddexp(alpha[t + 1, to], alpha[t, s] + scores[t, states[to]])
    for t, s, to in arcs[::-1]:
        beta[t, s] = np.logaddexp(beta[t, s], beta[t + 1, to] + scores[t, states[to]])
    likelihood = np.logaddexp.reduce(alpha[-1, -2:])
    if likelihood == -np.inf:
        return np.inf, np.zeros_like(logits), alpha, beta
    gradient = np.exp(scores)
    for s, token in enumerate(states):
        gradient[:, token] -= np.exp(alpha[1:, s] + beta[1:, s] - likelihood)
    return -likelihood, gradient, alpha, beta


def reference(kind, case, blank=-1, clamp=np.inf, **options):
    """Each row's loss, the gradient of their sum, and each row's (alpha, beta)."""
    losses, gradient, variables = [], np.zeros(case.logits.shape), []
    for row, (frames, count) in enumerate(zip(case.frame_counts, case.label_counts, strict=True)):
        used = np.s_[row, :frames] if kind == "ctc" else np.s_[row, :frames, : count + 1]
        loss, gradient[used], *sweeps = (ctc if kind == "ctc" else transducer)(
            case.logits[used].astype(np.float64), case.labels[row, :count].tolist(), blank, **options
        )
        losses.append(loss)
        variables.append(sweeps)
    return np.array(losses), gradient.clip(-clamp, clamp), variables


def transducer_paths(logits, labels, blank, durations=()):
    """Every path, one by one, as (log-probability, the frame of each label)."""
    frames, tokens = len(logits), logits.shape[-1] - len(durations)

    def walk(t, u, score, emitted):
        for token in [blank, *labels[u : u + 1]]:
            for i, advance in enumerate(durations or [int(token == blank)]):
                total = score + log_softmax(logits[t, u, :tokens])[token]
                total += log_softmax(logits[t, u, tokens:])[i] if durations else 0
                if token == blank and t + advance == frames and u == len(labels):
                    yield total, emitted
                elif t + advance < frames and token != blank:
                    yield from walk(t + advance, u + 1, total, [*emitted, t])
                elif t + advance < frames and advance:
                    yield from walk(t + advance, u, total, emitted)

    return list(walk(0, 0, 0.0, []))


def ctc_paths(logits, labels, blank):
    scores = log_softmax(logits)
    return [
        (scores[np.arange(len(path)), path].sum(), path)
        for path in itertools.product(range(logits.shape[1]), repeat=len(logits))
        if [token for token, _ in itertools.groupby(path) if token != blank] == labels
    ]
