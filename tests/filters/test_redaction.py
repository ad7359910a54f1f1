"""Redaction. Braces stand around what is to become one marker."""

import re

import pytest
from unicode_rbnf import RbnfEngine

from support.filtering import filtered, stage_for, timed
from tachy import OptionError
from tachy.filters.number_words import CONJUNCTIONS, LANGUAGES
from tachy.filters.numerals import numerals
from tachy.filters.redaction import MARKER, WITHHELD
from tachy.filters.selection import FilterSelection
from tachy.text.transcript import join_words

CASES = """
My card is {four one one one, one one one one, one one one, one one one one}, thanks.
It is {4111-1111-1111-1111}. Or ({4111 1111}), or {four-one-one}, or {AB123}.
{Forty one eleven, twelve thirty four}
{four oh seven} and so on, {seven double four} and so on, {oh 20} and so on, {triple nine}
{four, um, one, uh, one}
{four one}, sorry, let me see, {one}
{four} |3 {one} |3 {one}
{eight two} |7 {thirty six}
{four one one} |10 {one}
{four one to six}
from {1990} to {1995}
{forty one}, what, {eleven}, what, {twelve}, what, {ninety}
{4111 1111}, fife, {2}
{eight five} jero {seven}, but not the 2 dogs, 3 cats, 1 hen
a {hundred and five} people paid {$499.99} in {1998}
{twelve dollars and five} cents
In {1998} the company had 25 employees.
Send it to {555-0123} to be sure.
one of the twenty five, or twenty-five, is 99
between 20 and 30 people wait for about five to ten days, which is 3.5%
Oh, I want to, um, set fire to it once, due to one cent.
cinq pour cent, vingt et un ans, quatre-vingt-dix-neuf ans
Die Nummer ist {vier eins zwo}, nicht {zweihundertelf}, aber nur einundzwanzig.
{um um quatro} e nada mais, {due due sei} e basta così, {to fire ni}
{Файв Севен}. |2 {Five six}.
{четыре один один} и ещё раз, {vier one ocho}
"""


@pytest.mark.parametrize("line", CASES.strip().splitlines())
def test_runs_of_three_digits_are_hidden_and_nothing_else(line):
    expected = re.sub(r" \|\d+", "", re.sub(r"\{.*?\}", MARKER, line))
    assert filtered(re.sub("[{}]", "", line), redact="numbers") == expected


def test_a_marker_spans_its_digits():
    _, marker = stage_for(redact="numbers").settle(timed("pin four one one"))
    assert marker[:3] == (MARKER, 0.25, 1.0)


def test_digits_that_are_far_apart_still_count_towards_a_run():
    assert filtered("four |6 one |6 nine |6 two", redact="numbers") == f"four {MARKER} {MARKER} {MARKER}"


@pytest.mark.parametrize("language", sorted(LANGUAGES))
def test_every_known_language_is_covered_whether_or_not_it_is_given(language):
    engine = RbnfEngine.for_language(language)
    readings = [[number] for number in (*range(101, 1000, 7), *range(1234, 9_000_000, 71_113))]
    readings += [[a, b, (a + b) % 10] for a in range(10) for b in range(10)]
    readings += [[a, 109 - a] for a in range(10, 100)]
    for given in (language, None):
        for numbers in readings:
            text = ", ".join(engine.format_number(number).text for number in numbers)
            left = set(filtered(text, redact="numbers", language=given).split())
            assert left - CONJUNCTIONS - {"o", "de"} == {MARKER}, text


def test_words_in_an_unknown_script_are_withheld_with_a_warning():
    stage = stage_for(redact="numbers")
    assert join_words(stage.settle(timed("It is 四 一 or واحد. Yes"))) == f"It is {MARKER} or {MARKER}. Yes"
    assert stage.warnings == (WITHHELD,)


def test_a_language_whose_number_words_are_unknown_is_refused():
    with pytest.raises(OptionError, match="'tr' are not known, so"):
        FilterSelection(None, (), "numbers", "tr-TR", ())
    with pytest.raises(OptionError, match="this model may write it"):
        FilterSelection(None, (), "numbers", None, ("en", "tr"))
    assert FilterSelection(None, (), "numbers", "en", ("en", "tr")).around([])


def test_no_written_number_is_remembered():
    assert filtered("card 4111-1234", redact="numbers") == f"card {MARKER}"
    assert "card" in numerals(None) and "4111-1234" not in numerals(None)
