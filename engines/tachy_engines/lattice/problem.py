"""Which lattice is meant, and whether a batch fits it.

Node (t, s) is "t frames used, in label state s", and every path starts at (0, 0). A transducer has one
state for each count of labels emitted and ends at (T, U). CTC has a blank state around each label and
ends in either of its last two states. The losses differ only in the arcs between nodes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tachy_engines.errors import TachyError

Reduction = Literal["none", "sum", "mean"]

TRAIN_INSTALL_HINT = "In tachy's folder run `pip install '.[train]'`."


class LossInputError(TachyError, ValueError):
    """A loss was given a shape, length, label or setting that it cannot use."""


class Shape(NamedTuple):
    """A padded batch."""

    batch: int
    frames: int
    labels: int
    tokens: int
    """Token logits in a row, blank included. A TDT's duration logits follow them."""
    blank: int


class Targets(NamedTuple):
    labels: Any
    frame_counts: Any
    label_counts: Any


@dataclass(frozen=True)
class Rule:
    ctc: bool = False
    blank: int = -1
    """Counted from the last token if negative."""
    durations: tuple[int, ...] = ()
    sigma: float = 0.0
    """Taken from every token's log-probability, which favours paths of few, long steps."""
    fastemit: float = 0.0
    clamp: float = math.inf
    reduction: Reduction = "mean"

    def __post_init__(self) -> None:
        if self.reduction not in ("none", "sum", "mean"):
            raise LossInputError(f"Unknown reduction {self.reduction!r}. Use none, sum or mean.")
        if not isinstance(self.blank, Integral):
            raise LossInputError(f"blank is {self.blank!r}. Use a token's index.")
        for name in ("sigma", "fastemit"):
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) < math.inf):
                raise LossInputError(f"{name} is {value!r}. Use 0 or a positive number.")
        if not (isinstance(self.clamp, Real) and self.clamp > 0):
            raise LossInputError(f"clamp is {self.clamp!r}. Use a positive number, or leave it out.")
        if self.durations and not (
            all(isinstance(duration, Integral) and 0 <= duration < 2**16 for duration in self.durations)
            and len(set(self.durations)) == len(self.durations)
            and any(self.durations)
        ):
            raise LossInputError(
                f"durations is {self.durations}. Use distinct counts of frames, at least one above 0."
            )

    @property
    def arcs(self) -> list[tuple[int, int]]:
        """The frames and states that each arc out of a node advances by."""
        if self.ctc:
            return [(1, 0), (1, 1), (1, 2)]
        if self.durations:
            return [(duration, emits) for duration in self.durations for emits in (0, 1)]
        return [(1, 0), (0, 1)]

    def states(self, labels: int) -> int:
        return 2 * labels + 1 if self.ctc else labels + 1

    def reduce(self, losses: Any) -> Any:
        """For NumPy arrays and torch tensors alike."""
        if self.reduction == "none":
            return losses
        return losses.sum() if self.reduction == "sum" else losses.mean()

    def row_weight(self, batch: int) -> float:
        return 1 / batch if self.reduction == "mean" else 1.0


def check_shapes(rule: Rule, logits: Sequence[int], targets: Targets) -> Shape:
    logits, labels = tuple(logits), tuple(targets.labels.shape)
    layout = "[batch, frames, tokens]" if rule.ctc else "[batch, frames, labels + 1, tokens]"
    if len(logits) != (3 if rule.ctc else 4) or 0 in logits:
        raise LossInputError(f"logits has shape {logits}. Use {layout}, with no empty axis.")
    batch = logits[0]
    if len(labels) != 2 or labels[0] != batch:
        raise LossInputError(f"labels has shape {labels}. Use [batch, labels], with a batch of {batch}.")
    if not rule.ctc and logits[2] != labels[1] + 1:
        raise LossInputError(
            f"logits has shape {logits}, but {labels[1]} labels need {labels[1] + 1} on its third axis. "
            f"Use {layout}."
        )
    for name in ("frame_counts", "label_counts"):
        if (found := tuple(getattr(targets, name).shape)) != (batch,):
            raise LossInputError(f"{name} has shape {found}. Give one count for each of the {batch} rows.")
    tokens = logits[-1] - len(rule.durations)
    if tokens < 1:
        raise LossInputError(
            f"logits has {logits[-1]} outputs. Give the tokens', then one for each of the "
            f"{len(rule.durations)} durations."
        )
    if not -tokens <= rule.blank < tokens:
        raise LossInputError(f"blank is {rule.blank}. Use one of the {tokens} tokens, 0 to {tokens - 1}.")
    return Shape(batch, logits[1], labels[1], tokens, int(rule.blank) % tokens)


def host_integers(name: str, values: Any) -> NDArray[np.int64]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise LossInputError(f"The rows of {name} differ in length. Pad them with any value.") from None
    if array.size and array.dtype.kind not in "iu":
        raise LossInputError(f"{name} holds {array.dtype}. Use integers.")
    return np.array(array, np.int64, order="C")


def check_values(shape: Shape, targets: Targets) -> None:
    """`targets` are NumPy arrays of the right shapes. Padding may hold anything."""
    for name, least, most in (("frame_counts", 1, shape.frames), ("label_counts", 0, shape.labels)):
        counts = getattr(targets, name)
        for row in np.flatnonzero((counts < least) | (counts > most)):
            raise LossInputError(f"{name}[{row}] is {counts[row]}. Use {least} to {most}, the padded size.")
    labels = targets.labels
    used = np.arange(shape.labels) < targets.label_counts[:, None]
    for row, place in np.argwhere(used & ((labels < 0) | (labels >= shape.tokens) | (labels == shape.blank))):
        raise LossInputError(
            f"labels[{row}, {place}] is {labels[row, place]}. "
            f"Use tokens from 0 to {shape.tokens - 1}, other than the blank, {shape.blank}."
        )
