"""Recordings on which a stream once lost or doubled words."""

import pytest

from tachy.audio import read_audio
from tachy.live.results import join_results
from tachy.text.wer import normalized_words


def finals(recognizer, path):
    with recognizer.stream() as stream:
        stream.feed(read_audio(path))
        stream.finish()
        return [result for result in stream if result.is_final and result.words]


def has(text, phrase):
    return f" {' '.join(normalized_words(phrase))} " in f" {' '.join(normalized_words(text))} "


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("3081-166546-0001", "though I dared not give them a direct look and continued to observe them"),
        ("fr", "De chaque côté, Marie-Salomé joint les mains"),
        ("booking", "a table for twenty five people"),
    ],
)
def test_no_word_is_lost_or_doubled(recognizer, shared, name, phrase):
    assert has(join_results(finals(recognizer, shared / "cases" / f"live_{name}.flac")).text, phrase)


def test_a_price_is_one_utterance(recognizer, shared):
    results = finals(recognizer, shared / "cases" / "live_price.flac")
    text = join_results(results).text
    assert has(text, "I flew in from Saint Louis")
    assert has(text, "cost four hundred and ninety nine dollars and ninety nine cents")
    assert [result.ends_utterance for result in results].index(True) == len(results) - 1


def test_a_phone_number_keeps_its_repeated_digits(recognizer, shared):
    results = finals(recognizer, shared / "cases" / "live_phone.flac")
    assert "5552129876" in "".join(normalized_words(join_results(results).text))
    assert [result.ends_utterance for result in results].index(True) == len(results) - 1
