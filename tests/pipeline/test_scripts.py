"""A language's script rule, followed here as ScriptRule's docstring says."""

import numpy as np
import pytest

from tachy.boosting.booster import NO_BOOST, Booster
from tachy_engines.vocabulary import CHARACTERS, Vocabulary

MIXED = Vocabulary((*CHARACTERS, "▁š", "▁Go", "G", "▁да", "да", "▁το", ".", "-", "7"))


def giving_way(language, text):
    """The pieces that would give way to one of the language's script, when they are emitted in turn."""
    moves, state, found = Booster(MIXED).compile((), language).graph.script.moves, 0, []
    for piece in text.split():
        state, rank = moves[state, MIXED.pieces.index(piece)].item()
        found += [piece] * (rank < 0)
    return found


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("ru", "▁š e s t", ["▁š"]),
        ("uk", "▁ 7 ▁Go o", ["▁Go"]),
        ("ru", "▁да t", ["t"]),
        ("bg", "▁да ▁το", ["▁το"]),
        ("el", "▁το . ▁да", ["▁да"]),
        ("cs", "▁š e да", ["да"]),
        ("en", "▁Go . ▁да . ▁да ▁Go ▁το", ["▁да", "▁το"]),
    ],
)
def test_another_script_gives_way_where_it_begins(language, text, expected):
    assert giving_way(language, text) == expected


@pytest.mark.parametrize("text", ["▁да ▁Go o g l e ▁да .", "▁да ▁ G o", "▁да - G o ▁Go", "▁ 7 . - ▁да"])
def test_latin_names_digits_and_marks_pass(text):
    assert giving_way("ru", text) == []


def test_only_the_languages_letters_take_over():
    ranks = Booster(MIXED).compile((), "ru").graph.script.moves["rank"]
    assert {MIXED.pieces[token] for token in np.nonzero(ranks > 0)[1]} == {"▁да", "да"}
    assert not ranks[:, -1].any(), "blank"


def test_there_is_no_rule_without_a_language_or_without_a_choice_of_scripts():
    assert Booster(MIXED).compile(()) is NO_BOOST
    assert Booster(MIXED).compile(("Google",)).graph.script is None
    assert Booster(Vocabulary(CHARACTERS)).compile((), "en") is NO_BOOST


def test_requests_share_a_scripts_rule_and_only_a_list_changes_what_confidence_means():
    compile_request = Booster(MIXED).compile
    alone, listed = compile_request((), "ru").graph, compile_request(("Google",), "ru").graph
    assert alone is compile_request((), "uk").graph is compile_request(("北京",), "ru").graph
    assert listed.script is alone.script and listed.rates_spelling and not alone.rates_spelling
