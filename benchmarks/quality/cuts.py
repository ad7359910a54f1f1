"""Compares the text around each cut with what the model writes when it hears both pieces as one clip."""

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from itertools import pairwise

import tachy
from quality.sets import Recording
from tachy.audio import SAMPLE_RATE
from tachy.audio.cutting import Cutter

WORDS_BEFORE, WORDS_AFTER = 2, 4
"""What is compared. The text may change from one piece to the next a few words after the cut."""

COUNTS = (
    "cuts",
    "cuts_with_stray_stop_or_capital",
    "cuts_with_other_sentence_end",
    "cuts_with_other_words",
    "controls_with_other_words",
)
"""Each cut has a control in the middle of the next piece, which shows how far any two hearings differ."""

_STOPS = (".", "?", "!")


def score_cuts(
    recognizer: tachy.Recognizer, recordings: list[Recording], transcripts: list[tachy.Transcript]
) -> dict:
    counts = Counter()
    longest = recognizer.scheduler.max_clip_samples
    for recording, transcript in zip(recordings, transcripts, strict=True):
        cuts = list(_cuts(recording, longest))
        clips = (recording.samples[start:end] for start, _, end in cuts)
        hearings = recognizer.transcribe_many(clips, second_hearings=False)
        for (start, cut, end), across in zip(cuts, hearings, strict=True):
            faults = partial(_faults, transcript.words, across.words, start / SAMPLE_RATE)
            counts.update(["cuts", *(f"cuts_with_{fault}" for fault in faults(cut / SAMPLE_RATE))])
            counts.update(f"controls_with_{fault}" for fault in faults((cut + end) / 2 / SAMPLE_RATE))
    return {name: counts[name] for name in COUNTS}


def _cuts(recording: Recording, longest: int) -> Iterator[tuple[int, int, int]]:
    """Each cut, between the start and the end of a clip that spans it."""
    cutter = Cutter(longest)
    cutter.add(recording.samples)
    starts = [piece.start for piece in iter(cutter.cut, None)]
    starts += [cutter.rest().start, len(recording.samples)]
    for start, cut, end in zip(starts, starts[1:], starts[2:], strict=False):
        start = max(start, cut - max(longest // 2, longest - (end - cut)))
        yield start, cut, min(end, start + longest)


def _faults(words: list[tachy.Word], across: list[tachy.Word], offset: float, cut: float) -> Iterator[str]:
    place = sum(word.start < cut for word in words)
    near = words[max(0, place - WORDS_BEFORE) : place + WORDS_AFTER]
    if not near:
        return
    ours = [word.word for word in near]
    theirs = [word.word for word in across if near[0].start - 1 <= word.start + offset <= near[-1].start + 1]
    # Names, and words after an abbreviation, clash in any hearing.
    excused = {_letters(second) for first, second in pairwise(theirs) if _clash(first, second)}
    if any(_clash(first, second) and _letters(second) not in excused for first, second in pairwise(ours)):
        yield "stray_stop_or_capital"
    before = [word for word in across if word.start + offset < cut]
    if place and before and _stops(words[place - 1].word) != _stops(before[-1].word):
        yield "other_sentence_end"
    edits = SequenceMatcher(None, [*map(_letters, ours)], [*map(_letters, theirs)], False).get_opcodes()
    inner = [kind for kind, start, end, _, _ in edits if start < end or 0 < start < len(ours)]
    if set(inner) != {"equal"}:
        yield "other_words"


def _clash(first: str, second: str) -> bool:
    """A full stop before a small letter, or a capital with no stop before it."""
    if _stops(first):
        return second[0].islower()
    return second[0].isupper() and second.partition("'")[0].rstrip(",.?!") != "I"


def _stops(word: str) -> bool:
    return word.rstrip("\"'").endswith(_STOPS)


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word)).lower()
