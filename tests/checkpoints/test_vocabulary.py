import random
from dataclasses import replace

import pytest

from support.oracles import FIXTURES, NEMO_FILE, TRANSFORMERS_FOLDER, Oracle, oracle_names
from support.reference_text import decode
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.vocabulary import CHARACTERS, Vocabulary


@pytest.mark.parametrize("name", oracle_names("nemo"))
def test_text_and_tokens_are_nemos(name):
    oracle = Oracle(name)
    vocabulary = load_checkpoint(oracle.path).vocabulary
    for ids, text in oracle.expected["decoded"]:
        assert decode(vocabulary, ids) == text
    for text, ids in oracle.expected["encoded"]:
        assert vocabulary.encode(text) == ids


@pytest.mark.parametrize("path", [NEMO_FILE, FIXTURES / "nemo" / "band-and-bytes.nemo"])
def test_pieces_alone_decode_as_sentencepiece_does(path):
    vocabulary = load_checkpoint(path).vocabulary
    bare = replace(vocabulary, tokenizer=None)
    generator, size = random.Random(0), len(vocabulary.pieces)
    likely = [0, 1, 2, vocabulary.pieces.index("▁"), *vocabulary.encode("ü東 , a")]
    for _ in range(3000):
        ids = generator.choices(generator.choice([likely, range(size)]), k=generator.randrange(8))
        assert decode(bare, ids) == decode(vocabulary, ids), ids


def test_both_formats_spell_alike():
    nemo, converted = (load_checkpoint(path).vocabulary for path in (NEMO_FILE, TRANSFORMERS_FOLDER))
    assert (converted.pieces, converted.surfaces) == (nemo.pieces, nemo.surfaces)
    assert converted.encode("The  river, again?") == nemo.encode("The  river, again?")
    assert max(converted.encode("a <blank> b")) < len(converted.pieces)


def test_characters():
    vocabulary = Vocabulary(CHARACTERS)
    assert [vocabulary.pieces[token] for token in vocabulary.encode(" it's  a-b ")] == list("▁it's▁ab")
    assert decode(vocabulary, vocabulary.encode("it's late")) == "it's late"
    assert decode(vocabulary, []) == ""


def test_tables_for_building_words():
    pieces = ("<unk>", "<s>", "▁the", "re", "▁,", ",", "▁", "<de-DE>", "<0xC3>", "<0xBC>")
    vocabulary = Vocabulary(pieces, unknown=0, control=frozenset({1}), byte_fallback=True)
    assert vocabulary.surfaces == (" ⁇ ", "", " the", "re", " ,", ",", " ", "", "\ufffd", "\ufffd")
    assert [token for token, starts in enumerate(vocabulary.starts_word) if starts] == [0, 2, 4, 6]
    assert [token for token, mark in enumerate(vocabulary.is_punctuation) if mark] == [4, 5]
    assert vocabulary.language_tags == {7: "de-DE"}
    assert decode(vocabulary, [1, 2, 3, 4, 6, 8, 9, 6, 7]) == "there, ü"
