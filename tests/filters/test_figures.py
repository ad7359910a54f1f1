"""Numbers in figures. `{spoken|written}` gives a number's two forms."""

import re

import pytest

from support.filtering import filtered, stage_for, timed
from tachy.filters.selection import FilterSelection
from tachy.text.transcript import Word

ENGLISH = """
{four hundred and ninety nine|499} of them, or {Twenty-five|25}.
{a hundred and five|105} sheep, {twelve thousand|12,000} goats and {fifteen hundred|1500} hens
{one thousand, two hundred and six|1,206} and then {one million two hundred thousand|1,200,000}
between {two hundred|200} and {three hundred|300} people
{three million|3 million} or {one point two billion|1.2 billion} or {two and a half million|2.5 million}
a {twenty-five-year-old|25-year-old} took a {ten-minute|10-minute} break
({forty two|42}) and "{seven|7}!"
{three point one four|3.14}, {zero point oh five|0.05} and {one point twenty five|1.25}
version {two point one point three|2.1.3}
it fell by {point five percent|0.5%}
{three point five percent|3.5%}, {12 percent|12%}, {ten per cent|10%} and {a hundred percent|100%}
{four hundred and ninety nine dollars and ninety nine cents|$499.99}.
{one point two million dollars|$1.2 million} a year, and $1.2 million the next
it was {five dollars fifty|$5.50}, and now it is {two thousand euros|€2,000}
that will be {25 dollars|$25} or {$499 and 5 cents|$499.05} for all of them
{eight pounds and forty pence|£8.40} for {ten|10} pounds of apples
it costs {twenty pounds|£20} and weighs about {twenty|20} pounds
call {one|1} {eight hundred|800} {five five five one two one two|5551212}
{fifty|50} cents and {one dollar|$1}
{five dollars|$5} and {twenty|20} minutes
the {twenty first|21st} time, the {hundred and third|103rd} day and the {third|3rd} floor
March {third|3rd}, {twenty twenty five|2025}, the {first|1st} of May and May {second|2nd}
in {nineteen oh six|1906}, {two thousand and eight|2008} and {nineteen hundred|1900}
in {ten sixty six|1066} and the {nineteen sixties|1960s}
{seven thirty|7:30} A.M. and at {nine oh five|9:05}, or {one|1} o'clock
room {four twelve|412}, chapter {one|1}
it is {one twenty|120} over {eighty|80}
call {five five five, two one two, nine eight seven six|555-212-9876}, or {555 212 9876|555-212-9876}.
code {zero five eight|058}, {seven double four nine|7449} or {four oh seven|407}
{four one one one|4111}, {one one one one|1111}, {one one one one|1111}
{one|1}, {two|2}, {three|3} and {one|1} or {two|2} more
{twenty|20} |1 {five|5} or {a hundred and one|101}
{twenty|20}. {Five|5} came.
a {thirty|30} second break, at odds of {two|2} to {one|1}
{thirty eight|38} {oh three|03} {fifteen|15}
{TWENTY FIVE PERCENT|25%} OF THEM
"""
UNCHANGED = """
One of them, no one and a second.
At first I took the one on the left, on second thought.
You may first want one more, one by one.
a third of it, two thirds, three-quarters and one half, or one fifth
hundreds of them, a few hundred, several thousand and half a million
two or three hundred people, in a day or two
a two-faced, one-sided, fifty-fifty deal
It is four ninety nine.
four and twenty blackbirds, for five five days
Oh, oh, oh, I see the point.
We met at Seven Dials with Henry the Eighth.
Once upon a time it was due to a fire.
It was $1.2 million, or 2,400 in 1998, at 7:30.
"""
OTHERS = """
de Es waren {zweihundertdreiundvierzig|243} Leute und ein Hund, also {drei Komma fünf|3,5} Prozent.
de Die Stadt hat {zwei|2} Millionen Einwohner, nicht eine Million, und die Nummer {null acht neun|089}.
fr Il y a {quatre-vingt-dix-neuf|99} livres, {vingt et un|21} stylos et un vélo neuf.
fr Les prix montent de {cinq|5} pour cent, soit {deux cent trente|230} euros ou 5 euros par jour.
es Tengo {treinta y un|31} libros, {once|11} amigos y una casa de {dos mil quinientos|2500} años.
it Tu sei arrivato nel {duemilaventi|2020} con {ventitré|23} amici e un cane.
pt Ele tem {vinte e cinco|25} anos, um carro e {três vírgula cinco|3,5} hectares.
nl Er waren {tweeëntwintig|22} mensen en een hond in {negentienhonderd|1900}.
"""


def forms(line):
    return (re.sub(r"\{(.*?)\|(.*?)\}", side, line) for side in (r"\1", r"\2"))


@pytest.mark.parametrize("language", [None, "en-US"])
@pytest.mark.parametrize("line", ENGLISH.strip().splitlines() + UNCHANGED.strip().splitlines())
def test_english(line, language):
    spoken, written = forms(line)
    assert filtered(spoken, numbers="digits", language=language) == written.replace(" |1", "")


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("line", OTHERS.strip().splitlines())
def test_plain_numbers_in_other_languages(line, given):
    language, _, line = line.partition(" ")
    spoken, written = forms(line)
    assert filtered(spoken, numbers="digits", language=language if given else None) == written


def test_a_number_goes_on_through_a_short_pause():
    assert filtered("a hundred |0.8 and one", numbers="digits") == "101"


def test_a_merged_word_spans_its_parts_and_keeps_their_channel():
    words = [Word("twenty", 1, 1.5, 0.9, 1), Word("five", 1.5, 2, 0.6, 1), Word("percent.", 2, 2.5, 0.8, 1)]
    assert stage_for(numbers="digits").settle(words) == [Word("25%.", 1, 2.5, 0.6, 1)]


@pytest.mark.parametrize(
    "text",
    ["Ten człowiek ma dwadzieścia pięć lat i mieszka tutaj.", "шесть", "Minulla on kaksi koiraa ja kissa."],
)
def test_another_language_is_left_alone_with_a_warning(text):
    stage = stage_for(numbers="digits")
    assert stage.settle(timed(text)) == timed(text)
    assert len(stage.warnings) == 1 and "Figures are for en, de" in stage.warnings[0]


def test_a_given_language_without_figures_warns_at_once():
    selection = FilterSelection("digits", (), None, "pl-PL", ())
    assert "'pl'" in selection.warnings[0] and selection.around([]) == []


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("and you take it once before the meal", "and you take it once before the meal"),
        ("and you take ten before the meal", "and you take 10 before the meal"),
        (
            "el grupo The Beatles tiene once canciones nuevas",
            "el grupo The Beatles tiene 11 canciones nuevas",
        ),
        ("to jest ten sam dom, w którym my mieszkamy", "to jest ten sam dom, w którym my mieszkamy"),
    ],
)
def test_a_short_number_goes_by_the_language_around_it(text, written):
    assert filtered(text, numbers="digits") == written
