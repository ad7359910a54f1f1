"""The shortcut for lone numbers agrees with the grammar, whichever of the grammar's words stand around."""

import ast
import random
from math import inf
from pathlib import Path

from support.filtering import timed
from tachy.filters.figures import english
from tachy.filters.figures.lone_numbers import lone_number
from tachy.filters.figures.phrase import Phrase, Reading
from tachy.filters.stage import Context

SMALL = ["one", "One", "one,", "two", "Two", "(five).", "twelve", "twenty", "first", "Second", "third,"]
JOINTS = "a an the or to and of at may May two two, 5 twenty hundred thousand three-hundred |2".split()  # noqa: SIM905


def words_of_the_grammar():
    """From its source, so that a new rule's words are tried too."""
    sources = [path.read_text(encoding="utf-8") for path in Path(english.__file__).parent.glob("english*.py")]
    constants = [node for text in sources for node in ast.walk(ast.parse(text)) if type(node) is ast.Constant]
    words = {word for node in constants if isinstance(node.value, str) for word in node.value.split()}
    return sorted(words | {f"{word}s" for word in words})


def takes_shortcut(texts, place, next_start=inf):
    """If it does, the grammar must agree, and must not be waiting for another word."""
    words, context = timed(" ".join(texts)), Context((), next_start, False, None, print)
    place -= texts[:place].count("|2")
    lone = lone_number(words[place].word)
    if not lone.stands_alone(words, place, context):
        return False
    phrase = Phrase(words, place, context)
    written, end = phrase.apply(english.read_english(phrase) or Reading(1, None))
    assert [word.word for word in written] == [lone.written], texts
    assert end == place + 1 and not phrase.unfinished, texts
    return True


def test_it_agrees_with_the_grammar_beside_each_of_its_words():
    outcomes = [
        takes_shortcut(texts, place)
        for word in words_of_the_grammar()
        for number in ("one", "two", "Two", "first")
        for texts, place in (([word, number], 1), ([number, word], 0))
    ]
    assert len(outcomes) / 2 < sum(outcomes) < len(outcomes)


def test_it_agrees_with_the_grammar_in_mixes_of_its_words():
    rng, known, taken = random.Random(0), words_of_the_grammar(), 0
    for _ in range(20_000):
        texts = [rng.choice(JOINTS if rng.random() < 0.7 else known) for _ in range(rng.randrange(9))]
        place = rng.randint(0, len(texts))
        texts.insert(place, rng.choice(SMALL))
        taken += takes_shortcut(texts, place, rng.choice((0, inf)))
    assert taken > 3000


def test_it_is_not_taken_where_earlier_words_of_a_stream_may_bear_on_the_number():
    before, *words = timed("room one is free now")
    lone = lone_number("one")
    assert lone.stands_alone(words, 0, Context((), inf, False, None, print))
    assert not lone.stands_alone(words, 0, Context([before], inf, False, None, print))
