"""Labels for a stream, given as its words become final.

All that it has heard is kept as a few groups of phrases, which merge into speakers afresh for each result.
So a wrong guess spoils only the words that have gone out. A speaker gets the number that most of its
earlier words had.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tachy.speakers.groups import Distance, Groups, merge
from tachy.speakers.turns import Floats, Integers, best_path, change_costs, evidence, phrase_starts, unit
from tachy.text.word import MAX_SPEAKERS, Word

DISTANCE = Distance(same_voice=0.19, ample_share=0.2, least_error=1, most_error=3.4)
RECENT_WORDS = 6
SPARE_GROUPS = 8
"""Kept beyond one for each speaker."""


class LiveLabeller:
    def __init__(self, count: int | None = None) -> None:
        """`count` is the most speakers that it will find."""
        self._most = count or MAX_SPEAKERS
        self._groups: Groups | None = None
        self._given: Floats = np.zeros((0, 0), np.float32)
        """[groups, numbers]: the words of each group that went out under each number."""
        self._recent: list[tuple[Word, Floats]] = []
        """The last words and their evidence, which the next ones follow on from."""

    def label(self, words: Sequence[Word], vectors: Floats, frames: Integers) -> list[int]:
        """The speakers of the stream's next words, at least one. The arguments are those of `label_words`."""
        heard, new = [*self._recent, *zip(words, evidence(vectors, frames), strict=True)], -len(words)
        costs = change_costs([word for word, _ in heard])
        starts = phrase_starts(costs[new:], frames)
        lengths = frames.astype(np.float32)
        groups = Groups(vectors, lengths, lengths).runs(starts)
        if self._groups:
            groups = Groups(*map(np.concatenate, zip(self._groups, groups, strict=True)))
        centres, numbers = self._candidates(groups)

        path = best_path(np.array([vector for _, vector in heard]) @ centres.T, costs)[new:]
        used = self._given.shape[1]
        for speaker in dict.fromkeys(path):
            if numbers[speaker] < 0:
                numbers[speaker], used = used, used + 1
        labels = [numbers[speaker] for speaker in path]

        given = np.zeros((len(groups.frames), used), np.float32)
        given[: len(self._given), : self._given.shape[1]] = self._given
        given[len(self._given) :] = np.add.reduceat(np.eye(used)[labels], starts)
        kept = merge(groups, DISTANCE.nearest, len(numbers) + SPARE_GROUPS)
        self._groups, self._given, self._recent = groups.joined(kept), kept @ given, heard[-RECENT_WORDS:]
        return labels

    def _candidates(self, groups: Groups) -> tuple[Floats, list[int]]:
        """The direction and number of each speaker that the next words may have. A new one has -1."""
        from scipy.optimize import linear_sum_assignment  # Slow to import, and most processes never need it.

        members = merge(groups, partial(DISTANCE.one_speaker, most=self._most))
        speakers, given = groups.joined(members), members[:, : len(self._given)] @ self._given
        room = self._most - given.shape[1]
        pairs = zip(*linear_sum_assignment(given, maximize=True), strict=True)
        numbers = {row: int(number) for row, number in pairs if given[row, number] or not room}
        newcomers = [row for row in np.argsort(-speakers.frames) if row not in numbers]
        numbers |= dict.fromkeys(newcomers[:room], -1)
        return unit(speakers.sums[list(numbers)]), list(numbers.values())
