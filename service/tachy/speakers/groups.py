"""Groups of phrases, how far apart their voices are, and merging them into speakers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tachy.speakers.turns import Floats, Integers, unit

LEAST_FRAMES = 12
"""Less speech than this makes no speaker."""
AMPLE_FRAMES, MOST_AMPLE_FRAMES = 100, 1000
"""The sure frames at which a group's error is 1. The bound lets a long stream notice a newcomer."""
SIZE_POWER = 0.55
"""How much two groups' sizes count against their distance, when some must merge."""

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


class Distance(NamedTuple):
    """One less the cosine of two groups, over its standard error. Little speech makes a great error."""

    same_voice: float
    """The greatest distance between two groups of one speaker."""
    ample_share: float
    """Of all the sure frames, added to `AMPLE_FRAMES`, as more speech holds odder phrases."""
    least_error: float
    """A voice wanders, however long it is heard."""
    most_error: float
    """This keeps a clearly other voice apart, however brief."""

    def of(self, groups: Groups, leeway: Floats | float = 1) -> Floats:
        """For each two, whose error is multiplied by `leeway`. A group is infinitely far from itself."""
        directions, frames = unit(groups.sums), np.maximum(groups.sure_frames, 1)
        variances = min(AMPLE_FRAMES + self.ample_share * frames.sum(), MOST_AMPLE_FRAMES) / frames
        errors = np.sqrt(np.add.outer(variances, variances)).clip(self.least_error) * leeway
        distances = (1 - directions @ directions.T) / errors.clip(max=self.most_error)
        np.fill_diagonal(distances, np.inf)
        return np.asarray(distances)

    def nearest(self, groups: Groups) -> Pair:
        return _least(self.of(groups))

    def one_speaker(self, groups: Groups, most: int, leeway: Floats | float = 1) -> Pair | None:
        """Two groups of one speaker, if there are any."""
        distances = self.of(groups, leeway)
        if distances.min() <= self.same_voice:
            return _least(distances)
        if groups.frames[slightest := int(groups.frames.argmin())] < LEAST_FRAMES:
            return slightest, int(distances[slightest].argmin())
        return least_loss(groups) if len(distances) > most else None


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
    losses = (1 - directions @ directions.T) / np.add.outer(lightness, lightness) ** SIZE_POWER
    np.fill_diagonal(losses, np.inf)
    return _least(losses)


def _least(table: Floats) -> Pair:
    return divmod(int(table.argmin()), len(table))
