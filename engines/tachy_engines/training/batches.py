"""Training examples, held on the training device, in padded batches of similar length."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_FRAME_MULTIPLE = 64
"""cuDNN plans each new shape of a convolution anew, so there should be few."""


class Example(NamedTuple):
    features: Tensor
    """The frozen encoder's output, [frames, width]."""
    labels: Sequence[int]


class TrainingBatch(NamedTuple):
    features: Tensor
    history: Tensor
    """A blank, then the labels."""
    feature_counts: Tensor
    label_counts: Tensor
    longest: int
    labels: int


def make_example(features: NDArray[np.float32], labels: Sequence[int], device: str) -> Example:
    return Example(torch.tensor(features, device=device).half(), labels)


def draw_groups(examples: Sequence[Example], rows: int, nodes: int, seed: int) -> Iterator[list[Example]]:
    """Endless passes. A group of several has at most `rows`, and `nodes` in its padded lattices."""
    rng = random.Random(seed)
    while True:
        groups: list[list[Example]] = [[]]
        frames = labels = 0
        for example in sorted(examples, key=lambda example: len(example.features) * rng.uniform(0.9, 1.1)):
            own = len(example.features), len(example.labels) + 1
            frames, labels = max(frames, own[0]), max(labels, own[1])
            if groups[-1] and (len(groups[-1]) == rows or (len(groups[-1]) + 1) * frames * labels > nodes):
                groups.append([])
                frames, labels = own
            groups[-1].append(example)
        rng.shuffle(groups)
        yield from groups


def collate(group: Sequence[Example], blank: int, skip: int = 0) -> TrainingBatch:
    """One upload and a few kernels, with no waiting. Rows lose their first `skip` frames."""
    lengths = np.array([len(example.features) for example in group])
    counts, label_counts = np.maximum(lengths - skip, 1), [len(example.labels) for example in group]
    table = np.full((len(group), 5 + max(label_counts)), blank, np.int64)
    ends = lengths.cumsum()
    table[:, :4] = np.transpose([ends - counts, ends - 1, counts, label_counts])
    for row, example in zip(table, group, strict=True):
        row[5 : 5 + len(example.labels)] = example.labels
    features, numbers = torch.cat([example.features for example in group]), torch.from_numpy(table)
    if features.is_cuda:
        numbers = numbers.pin_memory().to(features.device, non_blocking=True)
    longest = int(counts.max())
    steps = torch.arange(longest + -longest % _FRAME_MULTIPLE, device=features.device)
    padded = features[torch.minimum(numbers[:, :1] + steps, numbers[:, 1:2])].float()
    return TrainingBatch(padded, numbers[:, 4:], numbers[:, 2], numbers[:, 3], longest, sum(label_counts))
