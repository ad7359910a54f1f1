"""Hearing again the parts of a piece where the model skipped speech or took it for another language.

No threads and no device: `review` yields the clips that it wants heard, and is sent their words.
"""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import NamedTuple

from tachy.audio.cutting import Piece
from tachy.audio.levels import quietest_frame
from tachy.recordings.gaps import MIN_GAP_SECONDS, Gap, PieceSound
from tachy.recordings.retakes import Retake, Treatment, retakes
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
SENTENCE_TREATMENT = Treatment(0.48, -30)
NEIGHBOUR_FRAMES = (50, 150)
"""How far a clip reaches into the words beside a gap: to the quietest place in this range."""

SURE, LIKELY, POSSIBLE, DOUBTFUL = 0.85, 0.75, 0.6, 0.65
"""Mean confidences of words."""
MIN_SENTENCE_WORDS = 3
SENTENCE_PAUSE_SECONDS = 0.48

Span = tuple[float, float]


class Findings(NamedTuple):
    words: list[Word]
    wordless_speech: list[Span]
    """Sound like speech that no hearing got words for."""


Review = Generator[list[Retake], list[list[Word]], Findings]


def needs_review(words: list[Word], start: float, end: float) -> bool:
    """All that an ordinary clip pays for. `start` and `end` are those of the audio that the model heard."""
    doubtful, longest = 0, MIN_GAP_SECONDS - 0.001
    for word in words:
        if word[1] - start > longest:
            return True
        start = word[2]
        if word[3] < DOUBTFUL:
            doubtful += 1
    if end - start > longest or doubtful == len(words) < MIN_SENTENCE_WORDS:
        return True
    return doubtful > 1 and any(_doubtful_sentences(words))


def review(piece: Piece, words: list[Word], max_samples: int) -> Review:
    """What starts in the piece's overlap is left to the next piece."""
    sound = PieceSound(piece.samples, piece.start)
    own_end = (piece.start + len(piece.samples) - piece.overlap) / SAMPLE_RATE
    if 0 < len(words) < MIN_SENTENCE_WORDS and mean_confidence(words) < DOUBTFUL and sound.is_room_tone():
        return Findings([], [])
    if sentences := [part for part in _doubtful_sentences(words) if words[part.stop - 1].start < own_end]:
        words = yield from _hear_sentences(sound, words, sentences, max_samples)
    tries: Counter[Gap] = Counter()
    gaps = sound.gaps(words, own_end)
    for _ in range(MAX_ROUNDS):
        wanted = [(gap, GAP_TREATMENTS[tries[gap]]) for gap in gaps if _is_due(sound, gap, tries[gap], words)]
        if not wanted:
            break
        words = yield from _hear_gaps(sound, words, wanted, max_samples)
        tries.update(gaps)
        gaps = sound.gaps(words, own_end)
    wordless = [gap for gap in gaps if sound.holds_speech(gap)]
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
) -> Generator[list[Retake], list[list[Word]], list[Word]]:
    clips: list[tuple[Gap, Retake]] = []
    for gap, treatment in wanted:
        first, end = _with_neighbours(sound, gap, words) if treatment.with_neighbours else gap[:2]
        clips += [(gap, retake) for retake in retakes(sound, first, end, treatment, max_samples)]
    hearings = yield from _hear([retake for _, retake in clips])
    for (gap, _), heard in zip(clips, hearings, strict=True):
        place = _place(gap, words)
        new = new_words(words, place, heard)
        if _is_credible(heard[new]):
            words = spliced(words, place, heard, new)
    return words


def _hear(clips: list[Retake]) -> Generator[list[Retake], list[list[Word]], list[list[Word]]]:
    hearings = (yield clips) if clips else []
    return [clip.unpadded(heard) for clip, heard in zip(clips, hearings, strict=True)]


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


def _doubtful_sentences(words: list[Word]) -> Iterator[slice]:
    """Among likely ones. The model keeps to one language within a clip, and spells another by its sounds."""
    first = 0
    for end in range(1, len(words) + 1):
        if end == len(words) or _breaks(words[end - 1], words[end]):
            if (
                end - first >= MIN_SENTENCE_WORDS
                and mean_confidence(words[first:end]) < DOUBTFUL
                and mean_confidence(words[:first] + words[end:]) >= LIKELY
            ):
                yield slice(first, end)
            first = end


def _breaks(word: Word, following: Word) -> bool:
    return following.start - word.end >= SENTENCE_PAUSE_SECONDS or (
        not word.word[-1].isalnum() and ends_sentence([word], following)
    )


def _hear_sentences(
    sound: PieceSound, words: list[Word], sentences: list[slice], max_samples: int
) -> Generator[list[Retake], list[list[Word]], list[Word]]:
    """Each alone. Its new words stand if the model is sure of them, and they are about as many."""
    spans = [
        (_break_before(sound, words, part.start), _break_before(sound, words, part.stop))
        for part in sentences
    ]
    clips = [
        (part, made[0])
        for part, (first, end) in zip(sentences, spans, strict=True)
        if first < end and len(made := retakes(sound, first, end, SENTENCE_TREATMENT, max_samples)) == 1
    ]
    hearings = yield from _hear([retake for _, retake in clips])
    for (part, _), heard in reversed([*zip(clips, hearings, strict=True)]):
        others = words[: part.start] + words[part.stop :]
        new = new_words(others, part.start, heard)
        if mean_confidence(heard[new]) >= SURE and 4 * len(heard[new]) >= 3 * len(words[part]):
            words = spliced(others, part.start, heard, new)
    return words


def _break_before(sound: PieceSound, words: list[Word], place: int) -> int:
    if place in (0, len(words)):
        return len(sound.powers) if place else 0
    end = sound.frame(words[place].start)
    return quietest_frame(sound.powers, max(0, min(sound.frame(words[place - 1].end), end) - 8), end)
