"""The search for the best path, and the division of long texts."""

import numpy as np
import pytest

from support.reference_text import decode
from tachy.alignment.stretches import MAX_NODES, Divider, matching_runs
from tachy.alignment.words import HeardWord, WrittenWord, heard_words, written_words
from tachy_engines.lattice.best_path import best_path
from tachy_engines.vocabulary import CHARACTERS, Vocabulary


def every_path(weights, arcs, t=0, u=0):
    if t >= len(weights):
        if u == weights.shape[1] - 1:
            yield 0.0, []
        return
    for k, (advance, emits) in enumerate(arcs):
        if u + emits < weights.shape[1]:
            for score, rest in every_path(weights, arcs, t + advance, u + emits):
                yield score + weights[t, u, k], [(t, advance)] * emits + rest


@pytest.mark.parametrize(
    "arcs", [[(1, 0), (0, 1)], [(0, 1), (1, 0), (1, 1), (3, 0), (3, 1)]], ids=["rnnt", "tdt"]
)
@pytest.mark.parametrize(("frames", "labels"), [(1, 3), (5, 1), (5, 3), (2, 4)])
def test_it_is_the_best_of_all_paths(arcs, frames, labels):
    for seed in range(10):
        weights = -np.random.default_rng(seed).exponential(size=(frames, labels + 1, len(arcs)))
        assert list(zip(*best_path(weights, arcs), strict=True)) == max(every_path(weights, arcs))[1]


@pytest.mark.parametrize("seed", range(30))
def test_any_mismatch_gives_small_lattices_that_cover_the_text(seed):
    rng = np.random.default_rng(seed)
    written, heard, frame = [], [], 0
    for _ in range(8):
        keys = rng.integers(500, size=rng.choice([1, 2, 5, 1500])).astype(str).tolist()
        kind = rng.choice(["both", "written", "heard", "silence"])
        frame += 20_000 * (kind == "silence")
        for key in keys:
            if kind in ("both", "written"):
                written.append(WrittenWord(key, key, [0] * 6))
            if kind in ("both", "heard"):
                heard.append(HeardWord(key, [0] * 6, frame, frame := frame + int(rng.integers(12))))
    stretches = list(Divider(written, heard, frame + 1).stretches(matching_runs(written, heard)))
    assert [index for words, _ in stretches for index in words] == list(range(len(written)))
    for words, frames in stretches:
        assert 0 <= frames.start < frames.stop <= frame + 1
        assert len(frames) * (6 * len(words) + 1) <= 1.5 * MAX_NODES


def test_scripts_without_spaces_are_timed_by_the_character():
    vocabulary = Vocabulary((*CHARACTERS, "\u4f60", "\u597d"))
    words = written_words("\u300c\u4f60\u597d\u3002\u300dok, a-b \u2014", vocabulary)
    assert [word.text for word in words] == ["\u300c\u4f60", "\u597d\u3002\u300d", "ok,", "a-b", "\u2014"]
    assert [decode(vocabulary, word.tokens) for word in words] == ["\u4f60", "\u597d", "ok", "a b", ""]


def test_heard_words_part_at_an_opening_mark_or_a_sign():
    vocabulary = Vocabulary(("▁", "▁a", "b", "▁¿", "¿", "▁-", "-", "$", "5", "."))
    ids = [
        vocabulary.pieces.index(piece) for piece in ["▁a", ".", "▁¿", "b", "▁-", "5", "▁", "$", "5", "▁", "."]
    ]
    heard = heard_words(zip(ids, range(len(ids)), strict=True), vocabulary)
    assert [decode(vocabulary, word.tokens) for word in heard] == ["a.", "¿b", "-5", "$5."]
    assert [word.first_frame for word in heard] == [0, 3, 5, 8]


def test_a_final_sigma_that_the_model_lacks_keeps_no_word_from_matching():
    vocabulary = Vocabulary(("<unk>", "▁πω", "\u03c3"), unknown=0)
    heard = heard_words([(1, 0), (0, 1), (1, 2)], vocabulary)
    assert [word.key for word in heard] == [word.key for word in written_words("πως πως", vocabulary)]


def test_invisible_characters_are_no_words():
    words = written_words("a \u200b b\u00ad\n\u200e\nc", Vocabulary(CHARACTERS))
    assert [word.text for word in words] == ["a", "b\u00ad", "c"]


@pytest.mark.parametrize("swap", [False, True])
def test_words_beside_an_omission_stay_with_their_sentence(swap):
    texts = [
        "one two three of it and the cat sat down here",
        "one two three of it X and X the X of X it X and the cat sat down here",
    ]
    written, heard = (
        [WrittenWord(key, key, []) for key in text.split()] for text in texts[:: -1 if swap else 1]
    )
    assert [len(run.written) for run in matching_runs(written, heard)] in ([5, 6], [6, 5])
