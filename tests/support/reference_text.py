"""Tokens to text in NeMo's way. The oracles hold this to NeMo, and the `Speller` is held to this."""

import codecs
import itertools
import re
from functools import cache

from sentencepiece import SentencePieceProcessor

from tachy_engines.vocabulary import (
    FINAL_SIGMA,
    GREEK_VOWELS,
    SIGMA_INSIDE_A_WORD,
    UNKNOWN_MARK,
    UNKNOWN_TEXT,
    WORD_MARK,
)

UNKNOWN_AFTER_GREEK_VOWEL = re.compile(f"(?<=[{''.join(sorted(GREEK_VOWELS))}]){UNKNOWN_TEXT}")
# SentencePiece writes one replacement for each bad byte, where Python writes one for each bad sequence.
codecs.register_error("tachy-each-byte", lambda error: ("\ufffd", error.start + 1))


def decode(vocabulary, ids):
    """Without language tags. It differs from NeMo in the space before an opening mark, and in final sigma."""
    tokens, tokenizer = [int(token) for token in ids], vocabulary.tokenizer
    if tokenizer and tokenizer.kind == "sentencepiece":
        text = _sentencepiece(tokenizer.data).decode(tokens)
    else:
        text = _join(vocabulary, tokens)
    if vocabulary.lacks_final_sigma:
        text = SIGMA_INSIDE_A_WORD.sub(UNKNOWN_MARK, UNKNOWN_AFTER_GREEK_VOWEL.sub(FINAL_SIGMA, text))
    # No space before a closing mark, nor the one that pads an unknown token before any mark.
    closing, any_mark = map(_one_of, (vocabulary.closing_marks, vocabulary.punctuation_marks))
    text = re.sub(rf"\s(?={closing})|(?<={UNKNOWN_MARK})\s(?={any_mark})", "", text)
    return re.sub(r"\s*<[a-z]{2,3}-[A-Z]{2}>", "", text).strip() if vocabulary.language_tags else text


@cache
def _sentencepiece(data):
    return SentencePieceProcessor(model_proto=data)


def _join(vocabulary, tokens):
    """What SentencePiece would write, for a vocabulary that came without its model."""
    parts = []
    for token in tokens:
        part = vocabulary.written_bytes(token)
        if not parts and vocabulary.pieces[token].startswith(WORD_MARK):
            part = part[1:]
        if parts or part:
            parts.append(part)
    # A piece that writes nothing still ends a run of bytes.
    runs = itertools.groupby(parts, key=bool)
    return "".join(b"".join(run).decode(errors="tachy-each-byte") for _, run in runs)


def _one_of(characters):
    return f"[{escaped}]" if (escaped := re.escape("".join(sorted(characters)))) else "(?!)"
