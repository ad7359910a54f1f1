import pytest

from support.filtering import filtered, stage_for, timed
from tachy import OptionError
from tachy.filters.replacement import checked_replacements


@pytest.mark.parametrize(
    ("replace", "text", "expected"),
    [
        ({"monika": "Monica"}, '"MONIKA," said (Monika).', '"Monica," said (Monica).'),
        ({"cat": "dog"}, "cats concat cat's cat", "cats concat cat's dog"),
        (
            {"new york": "NYC", "new": "old"},
            "New York is new. York, new, York",
            "NYC is old. York, old, York",
        ),
        ({"new york": "NYC"}, "new |1 york", "new york"),
        ({"gonna": "going to"}, "I'm gonna.", "I'm going to."),
        ({"a": "b", "b": "a"}, "a b", "b a"),
        ({"dr smith": "Smith"}, "Ask Dr. Smith.", "Ask Smith."),
        ({"well, yes": "yes"}, "Well, yes. Well yes.", "yes. yes."),
        ({"straße": "Weg", "cafe\u0301": "bar", "it\u2019s": "it is"}, "STRASSE Café it's", "Weg bar it is"),
        ({"C++": "Rust", ".NET": "Java"}, "C, C++, net and .NET.", "C, Rust, net and Java."),
        ({"a.c": r"\1 $& {0}", "(x|y)+": "z"}, "abc a.c x", r"abc \1 $& {0} x"),
        ({"incorporated": "Inc."}, "Acme incorporated.", "Acme Inc."),
        ({"um": "", "you know": ""}, "Um, well, um, it is, you know, um. Yes", "well, it is. Yes"),
        ({"東京": "Tokyo"}, "東 京 へ", "Tokyo へ"),
    ],
)
def test_whole_words_and_phrases_are_replaced(replace, text, expected):
    assert filtered(text, replace=replace) == expected


def test_new_words_span_the_old_ones():
    words = stage_for(replace={"big blue box": "TARDIS", "cannot": "can not"}).settle(
        timed("big blue box cannot")
    )
    assert [word[:3] for word in words] == [("TARDIS", 0, 0.75), ("can", 0.75, 0.875), ("not", 0.875, 1)]


def test_a_phrase_is_found_in_words_or_in_figures_and_its_new_text_stays_as_given():
    replace = {"catch twenty two": "Catch-22", "route 66": "Route Sixty Six"}
    assert filtered("catch twenty-two on route sixty six", numbers="digits", replace=replace) == (
        "Catch-22 on Route Sixty Six"
    )


def test_it_can_change_the_marker_but_cannot_get_digits_past_it():
    replace = {"[REDACTED]": "***", "four": "for"}
    assert filtered("pin four four four.", redact="numbers", replace=replace) == "pin ***."


@pytest.mark.parametrize(
    "replace",
    ["a=b", ["ab"], {"a": 1}, {"": "b"}, {"...": "b"}, {"a": "b" * 201}, {"a": "\ud800"}, {"a": "\x1b[0m"},
     dict.fromkeys(map(str, range(1001)), "x")],
)  # fmt: skip
def test_bad_replacements_are_refused(replace):
    with pytest.raises(OptionError):
        checked_replacements(replace)
