"""Groups of phrases, how alike their voices are, and merging them into speakers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tachy.speakers.turns import Floats, Integers, unit

LEAST_FRAMES = 12
"""Less speech than this makes no speaker."""

Pair = tuple[int, int]


class Groups(NamedTuple):
    sums: Floats
    """[groups, width]: of the vectors of all their frames."""
    frames: Floats
    sure_frames: Floats
    """What those frames are worth as evidence of a voice."""

    def joined(self, members: Floats) -> "Groups":
        """`members` [new groups, these groups] is one where a group is part of a new one, and else zero."""
        return Groups(members @ self.sums, members @ self.frames, members @ self.sure_frames)

    def runs(self, starts: Integers) -> "Groups":
        return Groups(*(np.add.reduceat(part, starts) for part in self))

    def only(self, places: Integers) -> "Groups":
        return Groups(*(part[places] for part in self))


class Likeness(NamedTuple):
    """A cosine, raised for groups with little speech, whose direction is less sure."""

    same_voice: float
    """The least likeness of two groups of one speaker."""
    allowances: Callable[[Floats], Floats]
    """What each two groups' cosine is multiplied by, from the sure frames of all the groups."""

    def of(self, groups: Groups) -> Floats:
        """For each two. A group is unlike itself."""
        directions = unit(groups.sums)
        alike = directions @ directions.T * self.allowances(np.maximum(groups.sure_frames, 1))
        np.fill_diagonal(alike, -np.inf)
        return alike

    def most_alike(self, groups: Groups) -> Pair:
        return _greatest(self.of(groups))

    def one_speaker(self, groups: Groups, most: int, bias: Floats | float = 0) -> Pair | None:
        """Two groups of one speaker, if there are any. `bias` is added to their likeness."""
        alike = self.of(groups) + bias
        if alike.max() >= self.same_voice:
            return _greatest(alike)
        if groups.frames[slightest := int(groups.frames.argmin())] < LEAST_FRAMES:
            return slightest, int(alike[slightest].argmax())
        return least_loss(groups) if len(alike) > most else None


def merge(groups: Groups, choose: Callable[[Groups], Pair | None], fewest: int = 1) -> Floats:
    """The members of what is left when the pairs that `choose` gives have merged, one after another."""
    members = np.eye(len(groups.frames), dtype=np.float32)
    while len(members) > fewest and (pair := choose(groups.joined(members))):
        members[pair[1]] += members[pair[0]]
        members = np.delete(members, pair[0], 0)
    return members


def least_loss(groups: Groups) -> Pair:
    """Near and small, so that a few stray words cannot take the place of one of two similar speakers."""
    directions, lightness = unit(groups.sums), 1 / np.maximum(groups.frames, 1)
    gains = (directions @ directions.T - 1) / np.sqrt(lightness[:, None] + lightness)
    np.fill_diagonal(gains, -np.inf)
    return _greatest(gains)


def _greatest(table: Floats) -> Pair:
    return divmod(int(table.argmax()), len(table))
