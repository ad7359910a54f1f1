"""Tokens to text and back."""

from dataclasses import dataclass

WORD_MARK = "\u2581"


@dataclass(frozen=True)
class Vocabulary:
    pieces: tuple[str, ...]
    """In SentencePiece's spelling: a piece that starts with WORD_MARK starts a word."""
