"""Labels for a whole recording. Its phrases are put in too many groups, which then merge into speakers."""

from collections.abc import Sequence
from functools import partial
from math import isqrt

import numpy as np

from tachy.speakers.groups import Groups, least_loss, merge, one_speaker
from tachy.speakers.turns import Floats, Integers, best_path, change_costs, evidence, phrase_starts, unit
from tachy.speakers.whitening import whitened
from tachy.text.word import MAX_SPEAKERS, Word

SAME_VOICE = 0.79
"""The least likeness of two groups of one speaker."""
CLEAR_FRAMES = 10
"""A shorter phrase joins a group, but starts none."""
MOST_LINKED = 2000
"""Phrases in the first grouping, whose time and memory go by their square."""
FIRST_GROUPS = 12
"""At least. A long recording gets more, so that someone who says little has one."""
SETTLING_ROUNDS = 2


def label_words(
    words: Sequence[Word], vectors: Floats, frames: Integers, count: int | None = None
) -> list[int]:
    """Each word's speaker, from 0 in order of first word.

    `vectors` [words, width] are summed over each word's `frames`, of which it may have none.
    """
    if len(words) < 2 or count == 1:
        return [0] * len(words)
    costs = change_costs(words)
    starts = phrase_starts(costs, frames)
    vectors = whitened(vectors, frames, starts)
    phrases = Groups(np.add.reduceat(vectors, starts), np.add.reduceat(frames, starts, dtype=np.float32))
    clues = evidence(vectors, frames)
    path = best_path(clues @ unit(_speakers(phrases, count).sums).T, costs)
    # Whole turns give truer voices than phrases that were picked for their likeness, so look once more.
    speakers = Groups(vectors, frames.astype(np.float32)).joined(_members(np.array(path)))
    path = best_path(clues @ unit(_merged(speakers, count).sums).T, costs)
    numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(path))}
    return [numbers[speaker] for speaker in path]


def _speakers(phrases: Groups, count: int | None) -> Groups:
    wanted = max(FIRST_GROUPS, isqrt(len(phrases.frames) // 2), 2 * (count or 0))
    while True:
        speakers = _merged(_settled(_first_groups(phrases, wanted), phrases), count)
        if 2 * len(speakers.frames) <= wanted:  # Otherwise a group may have held two of them.
            return _settled(speakers, phrases)
        wanted *= 2


def _merged(groups: Groups, count: int | None) -> Groups:
    choose = least_loss if count else partial(one_speaker, most=MAX_SPEAKERS, same_voice=SAME_VOICE)
    return groups.joined(merge(groups, choose, count or 1))


def _first_groups(phrases: Groups, wanted: int) -> Groups:
    from scipy.cluster.hierarchy import fcluster, linkage  # Slow to import, and most processes never need it.

    clear = np.flatnonzero(phrases.frames >= CLEAR_FRAMES)
    if len(clear) <= wanted:
        longest = np.argsort(-phrases.frames)[:wanted]
        return Groups(phrases.sums[longest], phrases.frames[longest])
    clear = clear[np.linspace(0, len(clear) - 1, min(len(clear), MOST_LINKED)).astype(int)]
    directions = unit(phrases.sums[clear])
    cosines = (directions @ directions.T)[clear[:, None] < clear]
    labels = fcluster(linkage(np.sqrt(np.maximum(1 - cosines, 0)), "ward"), wanted, "maxclust")
    return Groups(phrases.sums[clear], phrases.frames[clear]).joined(_members(labels))


def _settled(groups: Groups, phrases: Groups) -> Groups:
    """With every phrase in the group that is nearest to it."""
    for _ in range(SETTLING_ROUNDS):
        groups = phrases.joined(_members((phrases.sums @ unit(groups.sums).T).argmax(1)))
    return groups


def _members(labels: Integers) -> Floats:
    return (np.unique(labels)[:, None] == labels).astype(np.float32)
