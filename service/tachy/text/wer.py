"""Word error rates, on text with its case, punctuation and spelling of numbers evened out."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from typing import Literal, NamedTuple

from kaldialign import edit_distance

from tachy.text.transcript import UNSPACED_SCRIPTS

Normalizer = Literal["english", "basic", "none"]

_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc", "'''")
_THAI_AND_LAO = "\u0e00-\u0eff"
_WORD = re.compile(f"[{UNSPACED_SCRIPTS}{_THAI_AND_LAO}]|[^\\s{UNSPACED_SCRIPTS}{_THAI_AND_LAO}]+")
# Frequent in English, and not frequent words of its neighbours.
_ENGLISH_WORD = re.compile(
    r"\b(the|and|that|it|you|with|this|his|she|they|are|not|but|what|from|were|would|there|which|your)\b"
)
_ENGLISH_SHARE = 0.04


class Errors(NamedTuple):
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    reference_words: int = 0

    @property
    def wer(self) -> float:
        """A fraction. With no reference words, each insertion counts as one."""
        return (self.substitutions + self.deletions + self.insertions) / max(self.reference_words, 1)


def choose_normalizer(references: Iterable[str], language: str | None = None) -> Normalizer:
    """The English one would damage other languages: it drops accents, and German `um`."""
    if language and language.lower() != "auto":
        return "english" if re.match(r"en(g|glish)?($|[-_])", language.lower()) else "basic"
    text = " ".join(references).lower()
    return "english" if len(_ENGLISH_WORD.findall(text)) >= _ENGLISH_SHARE * len(text.split()) else "basic"


def normalized_words(text: str, normalizer: Normalizer = "english") -> list[str]:
    """In scripts that have no spaces, each character counts as a word."""
    if normalizer != "none":
        text = _whisper_normalizer(normalizer)(unicodedata.normalize("NFKC", text).translate(_APOSTROPHES))
    return _WORD.findall(text)


def count_errors(pairs: Iterable[tuple[str, str]], normalizer: Normalizer = "english") -> Errors:
    """Over (reference, hypothesis) pairs."""
    total = Errors()
    for reference, hypothesis in pairs:
        expected, heard = normalized_words(reference, normalizer), normalized_words(hypothesis, normalizer)
        counts = edit_distance(expected, heard)
        added = counts["sub"], counts["del"], counts["ins"], len(expected)
        total = Errors(*(sum(pair) for pair in zip(total, added, strict=True)))
    return total


@cache
def _whisper_normalizer(name: Normalizer) -> Callable[[str], str]:
    with warnings.catch_warnings():
        # A docstring there has a stray backslash, which Python 3.12 reports when it first compiles the file.
        warnings.filterwarnings("ignore", ".*invalid escape sequence")
        from whisper_normalizer.basic import BasicTextNormalizer
        from whisper_normalizer.english import EnglishTextNormalizer

    # Without its marks, a word of an Indic script would fall to pieces.
    return EnglishTextNormalizer() if name == "english" else BasicTextNormalizer(preserve_marks=True)
