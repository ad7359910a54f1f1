"""Hearing again the parts of a piece where the model skipped speech or took it for something else.

No threads and no device: `review` yields the clips that it wants heard, and is sent their words.
"""

from collections import Counter
from collections.abc import Generator
from typing import NamedTuple

from tachy.audio.cutting import Piece
from tachy.audio.levels import quietest_frame
from tachy.recordings.gaps import MIN_MISSED_FRAMES, MIN_PHRASE_FRAMES, SHORT_OF_A_GAP, Gap, PieceSound
from tachy.recordings.retakes import Hearings, Retake, Treatment, hear, retakes
from tachy.recordings.sentences import (
    DOUBTFUL,
    LIKELY,
    MIN_SENTENCE_WORDS,
    SURE,
    UNSURE_WORD,
    doubtful_sentences,
    foreign_sentences,
    hear_sentences,
    is_unsure,
)
from tachy.text.stitching import new_words, spliced
from tachy.text.transcript import Word, ends_sentence, mean_confidence
from tachy_engines.config import SAMPLE_RATE

GAP_TREATMENTS = (
    Treatment(0.48, -20, with_neighbours=True),
    Treatment(0.96, -14, longest_seconds=8),
    Treatment(0.48, -25, longest_seconds=3),
)
"""A gap gets them in turn, until one gives words."""
MAX_ROUNDS = 6
NEIGHBOUR_FRAMES = (50, 150)
"""How far a clip reaches into the words beside a gap: to the quietest place in this range."""
POSSIBLE = 0.6
"""A mean confidence of words."""

Span = tuple[float, float]


class Findings(NamedTuple):
    words: list[Word]
    wordless_speech: list[Span]
    """Sound like speech that no hearing got words for."""


Review = Generator[list[Retake], list[list[Word]], Findings]


def needs_review(words: list[Word], start: float, end: float, whole: bool) -> bool:
    """All that an ordinary clip pays for. `start` and `end` are those of the audio that the model heard."""
    doubtful, longest = 0, SHORT_OF_A_GAP
    for word in words:
        if word[1] - start > longest:
            return True
        start = word[2]
        if word[3] < UNSURE_WORD:
            if not whole and is_unsure(word):
                return True
            doubtful += word[3] < DOUBTFUL
    if end - start > longest or doubtful == len(words) < MIN_SENTENCE_WORDS:
        return True
    return doubtful > 1 and bool(foreign_sentences(words))


def review(piece: Piece, words: list[Word], max_samples: int) -> Review:
    """What starts in the piece's overlap is left to the next piece."""
    sound = PieceSound(piece)
    own_end = (piece.start + len(piece.samples) - piece.overlap) / SAMPLE_RATE
    if 0 < len(words) < MIN_SENTENCE_WORDS and mean_confidence(words) < DOUBTFUL and sound.is_room_tone():
        return Findings([], [])
    doubtful = doubtful_sentences(words, piece.is_whole)
    if sentences := [part for part in doubtful if words[part.stop - 1].start < own_end]:
        words = yield from hear_sentences(sound, words, sentences, piece.is_whole, max_samples)
    tries: Counter[Gap] = Counter()
    gaps = sound.gaps(words, own_end)
    for _ in range(MAX_ROUNDS):
        wanted = [(gap, GAP_TREATMENTS[tries[gap]]) for gap in gaps if _is_due(sound, gap, tries[gap], words)]
        if not wanted:
            break
        tries.update(gaps)
        if (more := (yield from _hear_gaps(sound, words, wanted, max_samples))) is not words:
            words, gaps = more, sound.gaps(more, own_end)
    wordless = [
        gap for gap in gaps if sound.holds_speech(gap, MIN_MISSED_FRAMES if words else MIN_PHRASE_FRAMES)
    ]
    return Findings(
        words, [(sound.seconds(gap.first), min(sound.seconds(gap.end), own_end)) for gap in wordless]
    )


def _is_due(sound: PieceSound, gap: Gap, tries: int, words: list[Word]) -> bool:
    """What is left of a gap that got some words is a new gap."""
    if not tries:
        return sound.may_hold_words(gap, piece_is_empty=not words)
    return tries < len(GAP_TREATMENTS) and sound.holds_speech(gap)


def _hear_gaps(
    sound: PieceSound, words: list[Word], wanted: list[tuple[Gap, Treatment]], max_samples: int
) -> Hearings:
    clips: list[tuple[Gap, Retake]] = []
    for gap, treatment in wanted:
        first, end = _with_neighbours(sound, gap, words) if treatment.with_neighbours else gap[:2]
        clips += [(gap, retake) for retake in retakes(sound, first, end, treatment, max_samples)]
    hearings = yield from hear([retake for _, retake in clips])
    for (gap, _), heard in zip(clips, hearings, strict=True):
        place = _place(gap, words)
        new = new_words(words, place, heard)
        if _is_credible(heard[new]):
            words = spliced(words, place, heard, new)
    return words


def _with_neighbours(sound: PieceSound, gap: Gap, words: list[Word]) -> tuple[int, int]:
    """They give the new words their marks. A finished sentence stays out, or the model may stop again."""
    first, end, frames, (near, far) = gap.first, gap.end, len(sound.powers), NEIGHBOUR_FRAMES
    place = _place(gap, words)
    before, after = words[:place], words[place:]
    if (
        before
        and first - sound.frame(before[-1].end) <= near
        and not ends_sentence(before, (after or before)[0])
    ):
        first = quietest_frame(sound.powers, first - far, first - near) if first > far else 0
    if after and sound.frame(after[0].start) - end <= near:
        end = quietest_frame(sound.powers, end + near, end + far) if end + far < frames else frames
    return first, end


def _place(gap: Gap, words: list[Word]) -> int:
    return sum(word.start < gap.next_word for word in words)


def _is_credible(words: list[Word]) -> bool:
    """What a model invents for noise is short, or says one thing over and over."""
    different = len({word.word.casefold().strip(".,?!") for word in words})
    if different < 3 or 2 * different < len(words):
        return mean_confidence(words) >= SURE
    return mean_confidence(words) >= (LIKELY if different < 6 else POSSIBLE)
