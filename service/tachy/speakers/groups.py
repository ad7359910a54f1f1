"""Groups of phrases, how alike their voices are, and merging them into speakers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tachy.speakers.turns import Floats, unit

NOISE_FRAMES, NOISE_SHARE = 25.0, 0.02
"""In a group of this many frames, or this share of them all if that is more, chance weighs as much as the
voice does: more speech holds odder phrases for a small group to gather."""
MOST_ALLOWANCE = 1.8
"""Bounds what a cosine is multiplied by for that, so that a clearly other voice needs no share."""
LEAST_FRAMES = 12
"""Less speech than this makes no speaker."""

Pair = tuple[int, int]


class Groups(NamedTuple):
    sums: Floats
    """[groups, width]: of the vectors of all their frames."""
    frames: Floats

    def joined(self, members: Floats) -> "Groups":
        """`members` [new groups, these groups] is one where a group is part of a new one, and else zero."""
        return Groups(members @ self.sums, members @ self.frames)


def likeness(groups: Groups) -> Floats:
    """The cosine of each two, as it would be with no end of speech in both. A group is unlike itself."""
    noise = max(NOISE_FRAMES, NOISE_SHARE * float(groups.frames.sum()))
    allowance = np.sqrt(1 + noise / np.maximum(groups.frames, 1)).clip(max=MOST_ALLOWANCE)
    trusted = unit(groups.sums) * allowance[:, None]
    alike = trusted @ trusted.T
    np.fill_diagonal(alike, -np.inf)
    return alike


def merge(groups: Groups, choose: Callable[[Groups], Pair | None], fewest: int = 1) -> Floats:
    """The members of what is left when the pairs that `choose` gives have merged, one after another."""
    members = np.eye(len(groups.frames), dtype=np.float32)
    while len(members) > fewest and (pair := choose(groups.joined(members))):
        members[pair[1]] += members[pair[0]]
        members = np.delete(members, pair[0], 0)
    return members


def one_speaker(groups: Groups, most: int, same_voice: float) -> Pair | None:
    """Two groups of one speaker, if there are any. Those of one have a `likeness` of `same_voice`."""
    alike = likeness(groups)
    if alike.max() >= same_voice:
        return _greatest(alike)
    if groups.frames[slightest := int(groups.frames.argmin())] < LEAST_FRAMES:
        return slightest, int(alike[slightest].argmax())
    return least_loss(groups) if len(alike) > most else None


def most_alike(groups: Groups) -> Pair:
    return _greatest(likeness(groups))


def least_loss(groups: Groups) -> Pair:
    """Near and small, so that a few stray words cannot take the place of one of two similar speakers."""
    directions, lightness = unit(groups.sums), 1 / np.maximum(groups.frames, 1)
    gains = (directions @ directions.T - 1) / np.sqrt(lightness[:, None] + lightness)
    np.fill_diagonal(gains, -np.inf)
    return _greatest(gains)


def _greatest(table: Floats) -> Pair:
    return divmod(int(table.argmax()), len(table))
