"""Dividing a text and its recording into stretches whose lattices are small."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tachy.alignment.words import HeardWord, WrittenWord

SURE_RUN = 3
"""So many words in a row are not heard as written by chance."""
MAX_NODES = 120_000
_SHORT_GAP_WORDS = 8
"""Among so few words, even a single match is unlikely to be chance."""
_WORDS_IN_A_STRETCH = 5
_SLACK_FRAMES = 2
_UNHEARD_FRAMES = 40
"""How far from any heard word the words of an oversized stretch are looked for."""
_THINNEST = 20
"""A lattice counts as at least this wide each way, which bounds its length too."""


class Stretch(NamedTuple):
    words: range
    frames: range


class Run(NamedTuple):
    """Words in a row that were heard as they are written."""

    written: range
    heard: range


def matching_runs(written: Sequence[WrittenWord], heard: Sequence[HeardWord]) -> list[Run]:
    from rapidfuzz.distance import Levenshtein

    numbers: dict[str, int] = {}
    ours, theirs = (
        [numbers.setdefault(word.key, len(numbers)) for word in words] for words in (written, heard)
    )
    runs: list[Run] = []
    for block in Levenshtein.opcodes(ours, theirs):
        if block.tag != "equal":
            continue
        run = Run(range(block.src_start, block.src_end), range(block.dest_start, block.dest_end))
        while runs and run.written and (shift := _best_shift(runs[-1], run, ours, theirs)):
            last = Run(*(range(part.start, part.stop + shift) for part in runs.pop()))
            run = Run(*(range(part.start + shift, part.stop) for part in run))
            if last.written:
                runs.append(last)
        if run.written:
            runs.append(run)
    return runs


def _best_shift(first: Run, second: Run, ours: Sequence[int], theirs: Sequence[int]) -> int:
    """How far to move the border between two runs, to make one of them as long as it can be.

    Beside an omission a word matches any of its repeats at the same cost, but it belongs with its sentence.
    """
    if first.written.stop != second.written.start and first.heard.stop != second.heard.start:
        return 0
    left, right, on, back = len(first.written), len(second.written), 0, 0
    while on < right and ours[first.written.stop + on] == theirs[first.heard.stop + on]:
        on += 1
    while back < left and ours[second.written.start - back - 1] == theirs[second.heard.start - back - 1]:
        back += 1
    return max((0, on, -back), key=lambda shift: max(left + shift, right - shift))


class Divider:
    def __init__(self, written: Sequence[WrittenWord], heard: Sequence[HeardWord], frames: int) -> None:
        self._heard, self._frames = heard, frames
        self._tokens_before = [0, *accumulate(len(word.tokens) for word in written)]

    def stretches(self, runs: Sequence[Run]) -> Iterator[Stretch]:
        """Every word is in one stretch, in order. Speech that the text leaves out may be in none."""
        everything = Stretch(range(len(self._tokens_before) - 1), range(self._frames))
        for words, frames in self._around(runs, SURE_RUN, everything, range(len(self._heard))):
            first = max(0, min(frames.start, self._frames - 1) - _SLACK_FRAMES)
            yield Stretch(words, range(first, min(self._frames, max(frames.stop, first + 1) + _SLACK_FRAMES)))

    def _around(self, runs: Sequence[Run], shortest: int, whole: Stretch, heard: range) -> Iterator[Stretch]:
        word, frame, next_heard = whole.words.start, whole.frames.start, heard.start
        passed: list[Run] = []
        for run in runs:
            if len(run.written) < shortest:
                passed.append(run)
                continue
            gap = Stretch(range(word, run.written.start), range(frame, self._heard[run.heard[0]].first_frame))
            yield from self._between(passed, gap, range(next_heard, run.heard.start))
            for first in range(0, len(run.written), _WORDS_IN_A_STRETCH):
                words, own = (part[first : first + _WORDS_IN_A_STRETCH] for part in run)
                frames = range(self._heard[own[0]].first_frame, self._heard[own[-1]].last_frame + 1)
                yield from self._between([], Stretch(words, frames), own)
            word, frame, next_heard, passed = run.written.stop, frames.stop, run.heard.stop, []
        rest = Stretch(range(word, whole.words.stop), range(frame, whole.frames.stop))
        yield from self._between(passed, rest, range(next_heard, heard.stop))

    def _between(self, runs: Sequence[Run], stretch: Stretch, heard: range) -> Iterator[Stretch]:
        """Whole if it fits. Otherwise cut at single matching words, and failing that in halves."""
        words, frames = stretch
        if not words:
            return
        tokens = self._tokens_before[words.stop] - self._tokens_before[words.start]
        most_frames = max(1, MAX_NODES // (tokens + _THINNEST) - _THINNEST)
        fits = len(frames) <= most_frames and tokens * _THINNEST <= MAX_NODES
        if fits and not (runs and max(len(words), len(heard)) <= _SHORT_GAP_WORDS):
            yield stretch
        elif runs:
            yield from self._around(runs, 1, stretch, heard)
        elif len(words) == 1:
            start = max(frames.start, self._heard[heard[0]].first_frame - _UNHEARD_FRAMES if heard else 0)
            yield Stretch(words, range(start, min(frames.stop, start + most_frames)))
        else:
            half, heard_half = len(words) // 2, len(heard) // 2
            middle = (
                self._heard[heard[heard_half]].first_frame if heard_half else frames.start + len(frames) // 2
            )
            yield from self._between(
                [], Stretch(words[:half], range(frames.start, middle)), heard[:heard_half]
            )
            yield from self._between(
                [], Stretch(words[half:], range(middle, frames.stop)), heard[heard_half:]
            )
