"""What each token writes, and text as tokens."""

import json
import re
import string
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

WORD_MARK = "\u2581"
UNKNOWN_MARK = "\u2047"
UNKNOWN_TEXT = f" {UNKNOWN_MARK} "
FINAL_SIGMA = "ς"
GREEK_VOWELS = frozenset("αεηιουωάέήίόύώϊΑΕΗΙΟΥΩΆΈΉΌ")
SIGMA_INSIDE_A_WORD = re.compile(rf"{FINAL_SIGMA}(?=\w)")
CHARACTERS = (WORD_MARK, "'", *string.ascii_lowercase)

_ENDING_MARKS = ".,:;?!%\u2026\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f\u060c\u061b\u061f\u0964"
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
_LANGUAGE_TAG = re.compile(r"<([a-z]{2,3}-[A-Z]{2})>")


class TokenizerFile(NamedTuple):
    """What the model was trained with, which says how text splits into pieces."""

    kind: Literal["sentencepiece", "tokenizers"]
    data: bytes


@dataclass(frozen=True)
class Vocabulary:
    pieces: tuple[str, ...]
    """In SentencePiece's spelling: a piece that starts with WORD_MARK starts a word."""
    unknown: int | None = None
    control: frozenset[int] = frozenset()
    """Pieces that write nothing."""
    byte_fallback: bool = False
    """Whether a piece such as <0xE2> is one byte of UTF-8."""
    tokenizer: TokenizerFile | None = field(default=None, repr=False)

    def encode(self, text: str) -> list[int]:
        """The tokens of `text`, as in training. What cannot be spelt is `unknown`, or else left out."""
        return self._encoder(text)

    @cached_property
    def surfaces(self) -> tuple[str, ...]:
        """What each piece writes, with its leading space. Half a character, being a byte, shows as U+FFFD."""
        return tuple(
            "" if token in self.language_tags else self.written_bytes(token).decode(errors="replace")
            for token in range(len(self.pieces))
        )

    @cached_property
    def starts_word(self) -> tuple[bool, ...]:
        """Whether each piece writes a space first. That space is dropped before a closing mark."""
        return tuple(surface[:1].isspace() for surface in self.surfaces)

    @cached_property
    def is_punctuation(self) -> tuple[bool, ...]:
        """Whether each piece is one silent mark, with or without a space before it."""
        return tuple(piece.lstrip(WORD_MARK) in self.silent_marks for piece in self.pieces)

    @cached_property
    def punctuation_marks(self) -> frozenset[str]:
        return frozenset(
            character
            for piece in self.pieces
            if not _is_special(piece)
            for character in piece
            if unicodedata.category(character).startswith("P")
        )

    @cached_property
    def silent_marks(self) -> frozenset[str]:
        """Unicode counts as punctuation some signs that stand for a word."""
        return self.punctuation_marks - frozenset("%&@#\u00a7")

    @cached_property
    def closing_marks(self) -> frozenset[str]:
        """Those that belong to the word before, even after a space. Quotes and dashes may also open."""
        return frozenset(
            mark
            for mark in self.punctuation_marks
            if mark in _ENDING_MARKS or unicodedata.category(mark) == "Pe"
        )

    @cached_property
    def lacks_final_sigma(self) -> bool:
        """A Greek vocabulary without it was trained to write the unknown token in its place."""
        if self.unknown is None or self.byte_fallback:
            return False
        return "\u03c3" in self._ids and FINAL_SIGMA not in "".join(self.pieces)

    @cached_property
    def language_tags(self) -> dict[int, str]:
        """The language that each piece such as <en-US> names."""
        matches = (_LANGUAGE_TAG.fullmatch(piece) for piece in self.pieces)
        return {token: match[1] for token, match in enumerate(matches) if match}

    def written_bytes(self, token: int) -> bytes:
        if token == self.unknown:
            return UNKNOWN_TEXT.encode()
        if token in self.control:
            return b""
        if self.byte_fallback and (byte := _BYTE_PIECE.fullmatch(self.pieces[token])):
            return bytes.fromhex(byte[1])
        return self.pieces[token].replace(WORD_MARK, " ").encode()

    @cached_property
    def _encoder(self) -> Callable[[str], list[int]]:
        if self.tokenizer is None:
            return self._longest_first
        if self.tokenizer.kind == "sentencepiece":
            from sentencepiece import SentencePieceProcessor

            return SentencePieceProcessor(model_proto=self.tokenizer.data).encode
        from tokenizers import Tokenizer

        # Added tokens, such as the default model's digits, would cut the text up and move its spaces.
        # Without them a written "<blank>" is text, too.
        tokenizer = Tokenizer.from_str(json.dumps(json.loads(self.tokenizer.data) | {"added_tokens": []}))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return lambda text: [
            token
            for token in tokenizer.encode(" ".join(text.split()), add_special_tokens=False).ids
            if token < len(self.pieces)
        ]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(self.pieces)}

    def _longest_first(self, text: str) -> list[int]:
        tokens: list[int] = []
        for word in text.split():
            rest = WORD_MARK + word
            while rest:
                size = next((n for n in range(min(len(rest), 16), 0, -1) if rest[:n] in self._ids), 0)
                token = self._ids[rest[:size]] if size else self.unknown
                if token is not None:
                    tokens.append(token)
                rest = rest[size or 1 :]
        return tokens


def _is_special(piece: str) -> bool:
    return bool(re.match(r"\[.*\]$|<.*>$|##|\u2581|\s*$", piece))
