"""Hearing a doubtful sentence alone.

The model normalises a clip as a whole, and keeps to one language within it. So it hears a sentence less well
beside another voice or microphone, and spells one in another language by its sounds.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter

from tachy.audio.levels import quietest_frame
from tachy.recordings.gaps import PieceSound
from tachy.recordings.retakes import Hearings, Treatment, hear, retakes
from tachy.text.joints import handed_over
from tachy.text.stitching import letters_of, new_words, spliced
from tachy.text.transcript import Word, ends_sentence, mean_confidence

SURE, LIKELY, DOUBTFUL = 0.85, 0.75, 0.65
"""Mean confidences of words."""
UNSURE_WORD = 0.7
MIN_LETTERS = 5
"""The model is often unsure of a shorter word, such as a filler, however well it hears."""
MIN_SENTENCE_WORDS = 3
MAX_WORDS_FEWER = 2
MAX_UNSURE_SECONDS = 10.0
"""A longer sentence fills most of its piece, and so is heard much as it would be alone."""
PAUSE_SECONDS = 0.48
CLEAR_PAUSE_SECONDS = 0.8
STOP_PAUSE_SECONDS = 0.16
MARGIN_FRAMES = 100
"""The most that a sentence's clip takes of the pause on each side."""
FOREIGN_TREATMENT = Treatment(0.48, -30)
UNSURE_TREATMENT = Treatment(0, -math.inf)


def is_unsure(word: Word) -> bool:
    return word.confidence < UNSURE_WORD and len(letters_of(word)) >= MIN_LETTERS


def foreign_sentences(words: list[Word]) -> list[slice]:
    if sum([word.confidence < DOUBTFUL for word in words]) < 2:
        return []
    return [part for part in _sentences(words, PAUSE_SECONDS, -math.inf) if _seems_foreign(words, part)]


def doubtful_sentences(words: list[Word], whole: bool) -> list[slice]:
    """In order. A `whole` recording keeps the model's own text, unless a sentence seems foreign."""
    foreign = foreign_sentences(words)
    places = [] if whole else [n for n, word in enumerate(words) if word[3] < UNSURE_WORD and is_unsure(word)]
    if not places:
        return foreign
    unsure = [
        part
        for part in _sentences(words, CLEAR_PAUSE_SECONDS, STOP_PAUSE_SECONDS)
        if any(part.start <= place < part.stop for place in places)
        and part.stop - part.start < len(words)
        and words[part.stop - 1].end - words[part.start].start <= MAX_UNSURE_SECONDS
        and not any(other.start < part.stop and part.start < other.stop for other in foreign)
    ]
    return sorted(foreign + unsure, key=attrgetter("start"))


def hear_sentences(
    sound: PieceSound, words: list[Word], sentences: list[slice], whole: bool, max_samples: int
) -> Hearings:
    """A sentence's new words stand if they are about as many, and the model is surer of them."""
    clips = []
    for part in sentences:
        foreign = _seems_foreign(words, part)
        made = retakes(
            sound, *_span(sound, words, part), FOREIGN_TREATMENT if foreign else UNSURE_TREATMENT, max_samples
        )
        if len(made) == 1:
            clips.append((part, foreign, made[0]))
    hearings = yield from hear([retake for _, _, retake in clips])
    for (part, foreign, _), heard in reversed([*zip(clips, hearings, strict=True)]):
        old, others = words[part], words[: part.start] + words[part.stop :]
        new = new_words(others, part.start, heard)
        if len(old) - len(heard[new]) > min(len(old) / 4, math.inf if foreign else MAX_WORDS_FEWER):
            continue
        if mean_confidence(heard[new]) >= SURE if foreign and whole else _doubt(heard[new]) < _doubt(old):
            if not foreign:
                heard[new] = _in_place_of(old, heard[new])
            words = spliced(others, part.start, heard, new)
    return words


def _sentences(words: list[Word], pause: float, pause_at_stop: float) -> Iterator[slice]:
    """Runs of several words, between pauses of at least these lengths."""
    breaks = [
        place
        for place, (word, following) in enumerate(pairwise(words), 1)
        if (gap := following.start - word.end + 0.001) >= pause
        or (gap >= pause_at_stop and not word.word[-1].isalnum() and ends_sentence([word], following))
    ]
    return (
        slice(*ends) for ends in pairwise([0, *breaks, len(words)]) if ends[1] - ends[0] >= MIN_SENTENCE_WORDS
    )


def _seems_foreign(words: list[Word], part: slice) -> bool:
    return (
        mean_confidence(words[part]) < DOUBTFUL
        and mean_confidence(words[: part.start] + words[part.stop :]) >= LIKELY
    )


def _span(sound: PieceSound, words: list[Word], part: slice) -> tuple[int, int]:
    """In frames, from the quietest place in the pause before it to that in the pause after it."""
    starts, ends = sound.frame(words[part.start].start), sound.frame(words[part.stop - 1].end)
    first, end = max(0, starts - MARGIN_FRAMES), min(len(sound.powers), ends + MARGIN_FRAMES)
    if part.start:
        before = min(sound.frame(words[part.start - 1].end), starts) - 8
        first = quietest_frame(sound.powers, max(first, before), starts)
    if part.stop < len(words):
        following = sound.frame(words[part.stop].start)
        end = quietest_frame(sound.powers, max(0, min(ends, following) - 8), min(end, following))
    return first, max(end, first + 1)


def _doubt(words: list[Word]) -> float:
    return -sum(math.log(max(word.confidence, 0.05)) for word in words) / len(words)


def _in_place_of(old: list[Word], new: list[Word]) -> list[Word]:
    """The first hearing had the words around them, so its capital and its last marks hold."""
    words = [*new[:-1], handed_over(new[-1], old[-1])]
    if letters_of(old[0]) == letters_of(new[0]):
        words[0] = words[0]._replace(word=handed_over(old[0], words[0]).word)
    return words
