"""Phrase lists to graphs, followed here by the rule in PhraseGraph's docstring."""

import itertools

import numpy as np
import pytest

from seeding.weights import seeded_vocabulary
from support.tones import speak
from tachy import OptionError
from tachy.boosting.booster import MAX_PHRASES, Booster, checked_phrases
from tachy.boosting.graph import Bonuses
from tachy.boosting.word_counts import English, language_of
from tachy_engines.phrase_graph import MAX_GRAPH_BYTES
from tachy_engines.vocabulary import CHARACTERS, Vocabulary

BLANK = "_"
LETTERS = Vocabulary(CHARACTERS)
PIECES = Vocabulary((*CHARACTERS, "▁T", "▁Ta", "▁ta", "ch", "chy", "CHY", "▁Tachy", "▁the"))


def compiled(vocabulary, *phrases):
    return Booster(vocabulary).compile(checked_phrases(phrases))


def bonuses(vocabulary, graph, pieces):
    """What each piece gets, when they are emitted in turn."""
    node, found = 0, []
    for piece in pieces:
        live = []
        while node >= 0:
            first, end, node = graph.nodes[node].item()
            live += [
                arc for arc in graph.arcs[first:end] if (*vocabulary.pieces, BLANK)[arc["token"]] == piece
            ]
        found.append(max((float(arc["bonus"]) for arc in live), default=0))
        node = live[0]["target"] if live else 0
    return found


def spelt(graph, text):
    return bonuses(LETTERS, graph, text.replace(" ", "▁"))


def test_the_bonus_grows_along_a_phrase_and_only_from_a_words_start():
    graph = compiled(LETTERS, "Kubernetes").graph
    along = spelt(graph, " kubernetes")
    assert along == sorted(along) and along[0] == 0 < along[1] and along[-1] == Bonuses.most
    assert spelt(graph, " akubernetes") == [0] * 12
    assert spelt(graph, " kub kubernetes")[5:] == along[1:]


def test_a_phrase_may_start_inside_another():
    graph = compiled(LETTERS, "new york times", "yorkshire").graph
    assert spelt(graph, " new yorkshire")[-5:] == spelt(graph, " yorkshire")[-5:]
    assert min(spelt(graph, " new yorkshire")[-5:]) > 0


@pytest.mark.parametrize("pieces", [["▁Tachy"], ["▁ta", "chy"]])
@pytest.mark.parametrize("listed", ["Tachy", "tachy", "TACHY"])
def test_the_tokenizers_split_in_either_case_ends_with_the_bonus_of_its_letters(listed, pieces):
    found = bonuses(PIECES, compiled(PIECES, listed).graph, ["▁the", *pieces])
    assert found[0] == 0 and found[-1] == spelt(compiled(LETTERS, "tachy").graph, " tachy")[-1] > 0


@pytest.mark.parametrize("pieces", [["▁Ta", "chy"], ["▁T", "a", "ch", "y"], list("▁tachy")])
def test_no_other_split_is_favoured(pieces):
    assert not any(bonuses(PIECES, compiled(PIECES, "Tachy").graph, pieces))


def test_after_a_rare_phrase_whatever_ends_the_word_is_favoured_alike():
    graph = compiled(PIECES, "Tachy", "the").graph
    after = {piece: bonuses(PIECES, graph, ["▁Tachy", piece])[1] for piece in ("▁", "'", BLANK, "ch", "s")}
    assert after == dict.fromkeys(("▁", "'", BLANK), Bonuses.after_phrase) | {"ch": 0, "s": 0}
    assert bonuses(PIECES, graph, ["▁the", "▁"])[1] == 0
    alone = bonuses(PIECES, graph, ["▁ta", "chy"])
    again = bonuses(PIECES, graph, ["▁Tachy", "▁ta", "chy"])[1:]
    assert again == pytest.approx([alone[0] + Bonuses.after_phrase, alone[1]])


def test_a_start_that_few_english_words_have_is_favoured_sooner():
    graph = compiled(LETTERS, "theodore", "zhivago").graph
    assert spelt(graph, " the")[-1] < 0.1 and spelt(graph, " zhi")[-1] > 5


def test_a_common_word_may_follow_the_first_words_of_a_phrase():
    graph = compiled(LETTERS, "new york times").graph
    assert spelt(graph, " new york t")[-1] < 2 and spelt(graph, " new york _")[-1] == 0


def test_blank_and_the_words_end_bid_against_stray_letters_but_not_against_pieces():
    graph = compiled(LETTERS, "catsuper").graph
    assert spelt(graph, " catsupe_")[-1] > 5 and spelt(graph, " cats_")[-1] == 0
    assert spelt(graph, " catsuper ")[-1] > 5 and spelt(graph, " catsupe ")[-1] == 0
    assert spelt(graph, " catsuper catsuper")[-8:] == spelt(graph, " catsuper")[-8:]
    assert bonuses(PIECES, compiled(PIECES, "catsuper").graph, "▁catsupe_")[-1] == 0


def test_english_counts_serve_only_a_model_that_writes_english():
    english = language_of(LETTERS)
    assert english.count("favour") == english.count("favor's") > english.count("favorx") == 0
    assert language_of(Vocabulary(("▁the", "▁Gov", "ing", "é"))).may_follow([])
    for pieces in (("▁the", "▁nicht", "▁zwei"), ("▁", "д", "а")):  # noqa: RUF001
        assert not isinstance(language_of(Vocabulary(pieces)), English)


def test_a_long_list_is_slower_to_favour_a_phrase():
    others = map("".join, itertools.product("abcdefghij", repeat=3))
    assert (
        spelt(compiled(LETTERS, "zorn", *others).graph, " zo")[-1]
        < spelt(compiled(LETTERS, "zorn").graph, " zo")[-1]
    )


def test_in_a_long_list_a_rare_start_earns_a_piece_less_than_a_letter():
    listed = "tachyx", *map("".join, itertools.product("abcdefghij", repeat=3))
    piece = bonuses(PIECES, compiled(PIECES, *listed).graph, ["▁ta", "chy", "x"])[-1]
    assert 4 < piece < spelt(compiled(LETTERS, *listed).graph, " tachyx")[-1] - 2


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("  José\tMARÍA ", "jose maria"),
        ("O\u2019Brien", "o'brien"),
        ("Wi-Fi", "wi fi"),
        ("St. Straße!", "st strasse"),
    ],
)
def test_a_phrase_is_spelt_as_near_as_the_model_can(typed, plain):
    np.testing.assert_array_equal(compiled(LETTERS, typed).graph.arcs, compiled(LETTERS, plain).graph.arcs)


def test_what_cannot_be_spelt_is_named_and_the_rest_is_boosted():
    graph, _, (warning,) = compiled(LETTERS, "H100", "北京", "tachy")
    assert "'H100', '北京'" in warning
    np.testing.assert_array_equal(graph.arcs, compiled(LETTERS, "tachy").graph.arcs)
    assert compiled(LETTERS, "42").graph is None and compiled(LETTERS, " ", "") == (None, None, ())


def test_a_thousand_words_fit_a_large_vocabulary_several_times_over():
    generator = np.random.default_rng(0)
    words = ["".join(generator.choice(CHARACTERS[2:], 8)) for _ in range(1000)]
    graph = compiled(seeded_vocabulary(8192), *words).graph
    assert graph.nbytes < MAX_GRAPH_BYTES / 8
    for first, end, _ in graph.nodes.tolist():
        assert len(set(graph.arcs["token"][first:end])) == end - first


@pytest.mark.parametrize(
    ("boost", "message"),
    [
        (map(str, itertools.count()), f"{MAX_PHRASES:,} phrases"),
        (["x" * 101], "100 characters"),
        ([7], "strings"),
    ],
)
def test_a_wrong_list_is_refused(boost, message):
    with pytest.raises(OptionError, match=message):
        checked_phrases(boost)


def test_one_compiled_list_reaches_every_piece_of_files_and_streams(recognizer, backend):
    samples = speak(12).samples
    transcript = recognizer.transcribe(samples, boost=["bade", "xyz"])
    list(recognizer.transcribe_many([samples[:16_000]], boost=iter(["xyz", "bade", "bade "])))
    with recognizer.stream(boost=("bade", "xyz")) as stream:
        stream.feed(samples[:8000])
        stream.finish()
        list(stream)
    assert len(backend.clips) == 4 and len({clip.phrases for clip in backend.clips} - {None}) == 1
    assert all(clip.phrases for clip in backend.clips)
    assert "'xyz'" in transcript.warnings[0] and stream.warnings == transcript.warnings
    assert checked_phrases("one phrase") == ("one phrase",)
