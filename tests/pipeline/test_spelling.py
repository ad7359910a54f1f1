"""Tokens to words."""

import numpy as np
import pytest

from support.reference_text import decode
from tachy.text.detokenize import Alphabet, Speller, ending_by
from tachy.text.transcript import Word, join_words
from tachy_engines.backend import Tokens
from tachy_engines.vocabulary import Vocabulary

MARKS = (".", "▁,", "'s", "▁(a", ")", "¿", "▁¿", "-", "▁-", "▁'", "%", "$")
PIECES = ("<unk>", "<s>", "▁", "▁the", "▁cat", "s", "é", "5", *MARKS, "<|nospeech|>", "<de-DE>")
WIDE = ("你", "好", "。", "<0xE2>", "<0x82>", "<0xAC>")
VOCABULARY = Vocabulary(PIECES + WIDE, unknown=0, control=frozenset({1}), byte_fallback=True)
ALPHABET = Alphabet(VOCABULARY, 1280)


def tokens(*rows):
    """From (piece, frame, span, probability)."""
    pieces, frames, spans, chances = zip(*rows, strict=True)
    ids = [VOCABULARY.pieces.index(piece) for piece in pieces]
    return Tokens(np.int32(ids), np.int32(frames), np.int32(spans), np.log(np.float32(chances)))


def spell(*batches, offset=0):
    speller = Speller(ALPHABET, offset)
    return [
        word for batch in batches for word in speller.spell(batch)
    ] + speller.open_word(), speller.language


def spell_pieces(*pieces):
    return spell(tokens(*((piece, frame, 1, 0.5) for frame, piece in enumerate(pieces))))


def test_a_word_spans_its_tokens_and_punctuation_adds_no_time():
    rows = ("▁the", 1, 2, 0.9), ("▁cat", 4, 1, 0.8), ("s", 5, 3, 0.6), (".", 20, 4, 0.1), ("▁", 30, 1, 0.2)
    words, _ = spell(tokens(*rows, ("s", 32, 0, 1)), offset=16_000)
    assert [word[:3] for word in words] == [("the", 1.08, 1.24), ("cats.", 1.32, 1.64), ("s", 3.56, 3.56)]
    assert [word.confidence for word in words] == pytest.approx([0.9, 0.6, 1])


def test_a_sign_that_is_spoken_adds_its_time():
    words, _ = spell_pieces("5", "%", ".")
    assert [word[:3] for word in words] == [("5%.", 0, 0.16)]


def test_words_make_the_vocabularys_text_however_the_tokens_arrive():
    generator = np.random.default_rng(0)
    for _ in range(1000):
        count = generator.integers(1, 12)
        ids = generator.integers(0, len(PIECES), count).astype(np.int32)
        whole = Tokens(ids, np.arange(count), np.ones(count, int), -generator.random(count))
        words, language = spell(whole)
        assert join_words(words) == " ".join(decode(VOCABULARY, ids).split()), ids
        singly = [Tokens(*(column[index : index + 1] for column in whole)) for index in range(count)]
        assert spell(*singly) == (words, language)


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ("▁cat . ▁¿ s", ["cat.", "¿s"]),
        ("▁cat ▁ ¿ s", ["cat", "¿s"]),
        ("▁the ▁- 5 ▁ % ▁ . ▁ $ 5", ["the", "-5%.", "$5"]),
        ("▁the ▁- ▁cat - s", ["the", "-", "cat-s"]),
        ("▁the ▁' s 's ▁(a ▁ )", ["the", "'s's", "(a)"]),
    ],
)
def test_the_space_stays_before_an_opening_mark_or_a_sign(pieces, expected):
    words, _ = spell_pieces(*pieces.split())
    assert [word.word for word in words] == expected


def test_an_unknown_token_has_no_confidence():
    words, _ = spell_pieces("▁the", "<unk>", ".", "▁cat")
    assert {word.word: round(word.confidence, 6) for word in words} == {"the": 0.5, "⁇.": 0, "cat": 0.5}


GREEK = Vocabulary(("<unk>", "▁", "▁πω", "▁τ", "η", "\u03c3", ".", "▁a"), unknown=0)


def spell_greek(ids, vocabulary=GREEK):
    """A token at a time, as a stream gives them."""
    speller = Speller(Alphabet(vocabulary, 1280))
    rows = [Tokens(*np.int32([[token], [frame], [1]]), np.zeros(1)) for frame, token in enumerate(ids)]
    return [word for row in rows for word in speller.spell(row)] + speller.open_word()


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ("▁πω <unk> ▁τ η <unk> .", [("πως", 1), ("της.", 1)]),
        ("▁πω <unk> η", [("πω⁇η", 0)]),
        ("▁πω ▁ <unk>", [("πω", 1), ("⁇", 0)]),
        ("▁τ <unk> ▁a <unk>", [("τ", 1), ("⁇", 0), ("a", 1), ("⁇", 0)]),
    ],
)
def test_an_unknown_token_that_ends_a_greek_word_is_its_final_sigma(pieces, expected):
    words = spell_greek(map(GREEK.pieces.index, pieces.split()))
    assert [(word.word, word.confidence) for word in words] == expected


def test_greek_words_make_the_vocabularys_text():
    generator = np.random.default_rng(0)
    for _ in range(1000):
        ids = generator.integers(0, len(GREEK.pieces), generator.integers(1, 8))
        assert join_words(spell_greek(ids)) == " ".join(decode(GREEK, ids).split()), ids


def test_a_model_that_has_a_final_sigma_means_something_else_by_the_unknown_token():
    assert join_words(spell_greek([2, 0], Vocabulary((*GREEK.pieces, "ς"), unknown=0))) == "πω ⁇"


def test_a_language_tag_is_reported_and_not_written():
    words, language = spell_pieces("▁cat", ".", "▁", "<de-DE>", "▁the")
    assert (join_words(words), language) == ("cat. the", "de-DE")


def test_bytes_join_into_a_character():
    words, _ = spell_pieces("▁cat", "<0xE2>", "<0x82>", "<0xAC>")
    assert [word[:3] for word in words] == [("cat€", 0, 0.32)]


def test_chinese_has_timed_words_and_no_spaces():
    words, _ = spell_pieces("你", "好", "。", "好", "▁cat")
    assert [word.word for word in words] == ["你", "好。", "好", "cat"]
    assert join_words(words) == "你好。好 cat"


def test_no_time_lies_past_the_audio():
    words = ending_by(1.0, [Word("a", 0, 0.5, 1), Word("b", 0.96, 1.04, 1), Word("c", 1.04, 1.2, 1)])
    assert [word[1:3] for word in words] == [(0, 0.5), (0.96, 1), (1, 1)]
