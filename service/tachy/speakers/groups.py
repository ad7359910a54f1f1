"""Groups of phrases, how alike their voices are, and merging them into speakers."""

from typing import NamedTuple

import numpy as np

from tachy.speakers.turns import Floats, unit

SAME_VOICE = 0.79
"""The least `likeness` of two groups of one speaker."""
NOISE_FRAMES = 8.0
"""In a sum of this many frames, chance weighs as much as the voice does."""
LEAST_FRAMES = 12
"""Less speech than this makes no speaker."""


class Groups(NamedTuple):
    sums: Floats
    """[groups, width]: of the vectors of all their frames."""
    frames: Floats

    def joined(self, members: Floats) -> "Groups":
        """`members` [new groups, these groups] is one where a group is part of a new one, and else zero."""
        return Groups(members @ self.sums, members @ self.frames)


def likeness(groups: Groups) -> Floats:
    """The cosine of each two, as it would be with no end of speech in both. A group is unlike itself."""
    trusted = unit(groups.sums) * np.sqrt(1 + NOISE_FRAMES / np.maximum(groups.frames, 1))[:, None]
    alike = trusted @ trusted.T
    np.fill_diagonal(alike, -np.inf)
    return alike


def merge(groups: Groups, fewest: int, most: int) -> Floats:
    """The members of each speaker. Between the two bounds, the voices decide how many there are."""
    members = np.eye(len(groups.frames), dtype=np.float32)
    while len(members) > fewest:
        speakers = groups.joined(members)
        alike = likeness(speakers)
        gone, kept = divmod(int(alike.argmax()), len(alike))
        if alike[gone, kept] < SAME_VOICE:
            if speakers.frames.min() < LEAST_FRAMES:
                gone = int(speakers.frames.argmin())
                kept = int(alike[gone].argmax())
            elif len(members) <= most:
                break
        members[kept] += members[gone]
        members = np.delete(members, gone, 0)
    return members
