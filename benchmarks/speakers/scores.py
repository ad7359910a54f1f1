"""Who really spoke each word, and how many labels are wrong."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from kaldialign import align
from scipy.optimize import linear_sum_assignment

UNKNOWN = -1


class Turn(NamedTuple):
    speaker: int
    start: float = 0.0
    end: float = 0.0
    text: str = ""


class Conversation(NamedTuple):
    name: str
    samples: np.ndarray
    turns: list[Turn]
    """With texts or else with times."""

    @property
    def count(self) -> int:
        return len({turn.speaker for turn in self.turns})


def true_speakers(turns: Sequence[Turn], words: Sequence) -> np.ndarray:
    """UNKNOWN for a word that the text lacks, or whose middle is in no turn or in those of two speakers."""
    if any(turn.text for turn in turns):
        return _by_text(turns, words)
    middles = [(word.start + word.end) / 2 for word in words]
    speaking = [{turn.speaker for turn in turns if turn.start <= middle < turn.end} for middle in middles]
    return np.array([speakers.pop() if len(speakers) == 1 else UNKNOWN for speakers in speaking], int)


def _by_text(turns: Sequence[Turn], words: Sequence) -> np.ndarray:
    said = [(_plain(word), turn.speaker) for turn in turns for word in turn.text.split()]
    speakers, truth = (speaker for _, speaker in said), []
    for reference, heard in align([word for word, _ in said], [_plain(word.word) for word in words], "*"):
        speaker = UNKNOWN if reference == "*" else next(speakers)
        if heard != "*":
            truth.append(speaker)
    return np.array(truth, int)


def _plain(word: str) -> str:
    return re.sub(r"\W", "", word.lower()).replace("okay", "ok")


def wrong_words(truth: np.ndarray, labels: Sequence[int]) -> int:
    """Under the best pairing of labels with speakers, one to one."""
    known = truth != UNKNOWN
    table = np.zeros((truth.max(initial=0) + 1, max(labels, default=0) + 1), int)
    np.add.at(table, (truth[known], np.array(labels, int)[known]), 1)
    return int(known.sum() - table[linear_sum_assignment(table, maximize=True)].sum())
