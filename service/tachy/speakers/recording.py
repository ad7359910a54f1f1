"""Labels for a whole recording. Its phrases are put in too many groups, which then merge into speakers."""

import string
from collections import Counter
from collections.abc import Sequence
from functools import partial
from math import isqrt

import numpy as np

from tachy.speakers.groups import Distance, Groups, least_loss, merge
from tachy.speakers.turns import (
    Floats,
    Integers,
    best_path,
    change_costs,
    evidence,
    handovers,
    levelled,
    phrase_starts,
    unit,
)
from tachy.speakers.whitening import whitened
from tachy.text.word import MAX_SPEAKERS, Word

DISTANCE = Distance(same_voice=0.145, ample_share=0.02, least_error=0.7, most_error=4.6)
"""The first merge has no leeway, as phrases that each hold two voices would draw those voices together."""
APART_LEEWAY = 1.7
"""For two groups that never answer each other: likely one person, whose microphone or manner changed."""
SOLO_LEEWAY = 4.3
"""Its n-th root is the leeway among n speakers. The more people speak, the more alike the nearest two are."""
AMPLE_WORDS, BREVITY_POWER = 500, 0.1
"""A shorter recording gets less leeway: a voice has had less time to change, and two less to answer."""
MOST_REPEATS = 20
"""A word that is said more often than this is discounted no further."""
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
    vectors = whitened(levelled(vectors, frames), frames, starts)
    each_word = Groups(vectors, frames.astype(np.float32), _sure_frames(words, frames))
    clues = evidence(vectors, frames)
    path = best_path(clues @ unit(_speakers(each_word.runs(starts), count).sums).T, costs)
    # Whole turns give truer voices than phrases that were picked for their likeness, so look once more.
    speakers = _speakers_of_turns(each_word, np.array(path), count)
    path = best_path(clues @ unit(speakers.sums).T, costs)
    numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(path))}
    return [numbers[speaker] for speaker in path]


def _sure_frames(words: Sequence[Word], frames: Integers) -> Floats:
    """Divided by the times that the word is said, as its sounds bias its vector in the same way each time."""
    texts = [word.word.strip(string.punctuation).lower() for word in words]
    said = Counter(texts)
    return np.divide(frames, np.minimum([said[text] for text in texts], MOST_REPEATS), dtype=np.float32)


def _speakers(phrases: Groups, count: int | None) -> Groups:
    wanted = max(FIRST_GROUPS, isqrt(len(phrases.frames) // 2), 2 * (count or 0))
    choose = least_loss if count else partial(DISTANCE.one_speaker, most=MAX_SPEAKERS)
    while True:
        groups = _settled(_first_groups(phrases, wanted), phrases)
        speakers = groups.joined(merge(groups, choose, count or 1))
        if 2 * len(speakers.frames) <= wanted:  # Otherwise a group may have held two of them.
            return _settled(speakers, phrases)
        wanted *= 2


def _speakers_of_turns(each_word: Groups, path: Integers, count: int | None) -> Groups:
    fullness = min(len(path) / AMPLE_WORDS, 1)
    while True:
        numbers, path = np.unique(path, return_inverse=True)
        speakers = each_word.joined(_members(path))
        if count or len(numbers) == 1:
            return speakers
        leeway = SOLO_LEEWAY ** (1 / len(numbers)) * APART_LEEWAY ** (fullness / (1 + handovers(path)))
        if not (pair := DISTANCE.one_speaker(speakers, MAX_SPEAKERS, leeway * fullness**BREVITY_POWER)):
            return speakers
        path[path == pair[0]] = pair[1]


def _first_groups(phrases: Groups, wanted: int) -> Groups:
    from scipy.cluster.hierarchy import fcluster, linkage  # Slow to import, and most processes never need it.

    clear = np.flatnonzero(phrases.frames >= CLEAR_FRAMES)
    if len(clear) <= wanted:
        return phrases.only(np.argsort(-phrases.frames)[:wanted])
    clear = clear[np.linspace(0, len(clear) - 1, min(len(clear), MOST_LINKED)).astype(int)]
    directions = unit(phrases.sums[clear])
    cosines = (directions @ directions.T)[clear[:, None] < clear]
    labels = fcluster(linkage(np.sqrt(np.maximum(1 - cosines, 0)), "ward"), wanted, "maxclust")
    return phrases.only(clear).joined(_members(labels))


def _settled(groups: Groups, phrases: Groups) -> Groups:
    """With every phrase in the group that is nearest to it."""
    for _ in range(SETTLING_ROUNDS):
        groups = phrases.joined(_members((phrases.sums @ unit(groups.sums).T).argmax(1)))
    return groups


def _members(labels: Integers) -> Floats:
    return (np.unique(labels)[:, None] == labels).astype(np.float32)
