"""Beeps that stand for number words."""

from dataclasses import replace

from support.tones import RATE, VOCABULARY, WORDS, BeepBackend, beeps
from tachy_engines.vocabulary import WORD_MARK, Vocabulary

NUMBER_WORDS = ("Card", "four", "one", "nine,", "twenty", "um,", "dollars.", "thanks.", "shop")
DIGIT_WORDS = ("four", "one", "nine", "twenty")


def number_beeps(*parts, rate=RATE):
    """As `beeps`, for NUMBER_WORDS."""
    standing_for = dict(zip(NUMBER_WORDS, WORDS, strict=True))
    spelled = (
        " ".join(map(standing_for.get, part.split())) if isinstance(part, str) else part for part in parts
    )
    return beeps(*spelled, rate=rate)


def number_recognizer(cached=False):
    backend = BeepBackend(cached)
    pieces = (*(WORD_MARK + word for word in NUMBER_WORDS), *VOCABULARY.pieces[len(WORDS) :])
    backend.checkpoint = replace(backend.checkpoint, vocabulary=Vocabulary(pieces))
    return backend.recognizer()
