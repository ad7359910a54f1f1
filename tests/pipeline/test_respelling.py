"""Boosting's second stage, on words of known confidence and through files and streams."""

from itertools import pairwise

import numpy as np
import pytest

from support.tones import silent_levels, speak
from tachy.boosting.booster import Booster, checked_phrases
from tachy.boosting.phonetics import pronunciation
from tachy.filters.respelling import RespellingFilter
from tachy.filters.stage import WordStage
from tachy.live.listener import Heard
from tachy.live.results import join_results
from tachy.live.utterances import Utterances
from tachy.text.transcript import Word, join_words
from tachy_engines.vocabulary import CHARACTERS, Vocabulary

LETTERS = Vocabulary(CHARACTERS)
CASED = Vocabulary((*CHARACTERS, *"ABCJKMS12,.-", "▁the"))
NAMES = ["Jocelyn", "Kubernetes", "Bitbucket", "Mary Ann Smythe", "Wi-Fi Direct", "mourning", "B12 serum"]
SURE, UNSURE = 0.9999, 0.5


def respeller(vocabulary=CASED, phrases=NAMES):
    return Booster(vocabulary).compile(checked_phrases(phrases)).respeller


def stage(respeller):
    return WordStage([RespellingFilter(respeller)], None)


def said(text, confidence, gap=0.1):
    return [
        Word(word, round(n * (0.4 + gap), 3), round(n * (0.4 + gap) + 0.4, 3), confidence)
        for n, word in enumerate(text.split())
    ]


@pytest.mark.parametrize(
    ("heard", "confidence", "expected"),
    [
        ("ask joselyn now", 0.99, "ask Jocelyn now"),
        ('"Cubernetties," he said', UNSURE, '"Kubernetes," he said'),
        ("Joselyn's turn.", UNSURE, "Jocelyn's turn."),
        ("on bit bucket.", SURE, "on Bitbucket."),
        ("on bit bucked now", UNSURE, "on Bitbucket now"),
        ("to mary ann smith", UNSURE, "to Mary Ann Smythe"),
        ("to maryann smythe", SURE, "to Mary Ann Smythe"),
        ("Morening came", UNSURE, "Mourning came"),
    ],
)
def test_a_near_miss_takes_the_listed_spelling_and_keeps_its_punctuation_and_times(
    heard, confidence, expected
):
    before = said(heard, confidence)
    after = respeller().respell(before)
    assert join_words(after) == expected and len(after) == len(expected.split())
    assert (after[0].start, after[-1].end) == (before[0].start, before[-1].end)
    assert all(one.start < one.end <= other.start for one, other in pairwise(after))
    assert {word.confidence for word in after} == {confidence}


@pytest.mark.parametrize(
    ("heard", "confidence"),
    [
        ("good morning", 0.9),
        ("ask jocelyn, or JOCELYN's friend", UNSURE),
        ("a Kubernetes a", UNSURE),
        ("a bit. Bucket after bucket", UNSURE),
        ("B21 serum or B1 serum", UNSURE),
        ("nothing like them at all", 0.0),
        ("... 北京 ⁇ -", UNSURE),
        ("", SURE),
    ],
)
def test_other_words_stay_as_they_are(heard, confidence):
    assert respeller().respell(said(heard, confidence)) == said(heard, confidence)


def test_a_farther_miss_needs_more_doubt_and_a_pause_keeps_words_apart():
    respell = respeller().respell
    assert [respell(said("jostlin", chance))[0].word for chance in (SURE, UNSURE)] == ["jostlin", "Jocelyn"]
    assert len(respell(said("bit bucket", SURE, gap=0.5))) == 2


def test_a_model_without_capitals_or_hyphens_gets_none():
    assert (
        join_words(respeller(LETTERS).respell(said("joselyn wifi direct", UNSURE))) == "jocelyn wi fi direct"
    )


def test_a_name_that_loses_an_accent_keeps_its_capital():
    assert join_words(respeller(CASED, ["Jocélyn"]).respell(said("joselyn", UNSURE))) == "Jocelyn"


def test_no_word_of_another_language_counts_as_a_misspelling():
    german = Vocabulary((*CHARACTERS, "▁nicht", "▁zwei"))
    heard = said("gestern", 0.99)
    assert respeller(german, ["gesterne"]).respell(heard) == heard
    assert respeller(LETTERS, ["gesterne"]).respell(heard) != heard


@pytest.mark.parametrize(
    ("before", "language", "expected"),
    [
        ("and then we asked", None, "Anselm"),
        ("and then we asked", "en", "Anselm"),
        ("and then we asked", "de", "ansell"),
        ("und dann fragten wir", None, "ansell"),
        ("und dann fragten wir", "en", "ansell"),
        ("", None, "ansell"),
    ],
)
def test_a_model_of_many_languages_uses_english_counts_only_after_english_words(before, language, expected):
    many = Vocabulary((*CHARACTERS, "A", "▁the", "▁and", "▁nicht", "▁zwei"))
    respelling = RespellingFilter(Booster(many).compile(("Anselm",), language).respeller)
    words = said(f"{before} ansell", 0.9)
    stage = WordStage([respelling], language)
    singly = [done for word in words for done in stage.settle([word])]
    assert singly == WordStage([respelling], language).settle(words)
    assert singly[-1].word == expected


@pytest.mark.parametrize(
    ("heard", "confidence", "phrase", "taken"),
    [
        ("tokenizers", SURE, "tokenizer", False),
        ("marilla", 0.95, "Marilla's", False),
        ("respectable", 0.99, "respectably", False),
        ("yakuna", 0.1, "canoe", False),
        ("hindus", 0.98, "hindoos", True),
        ("syrup", 0.98, "serape", False),
        ("duraint", UNSURE, "geraint", True),
        ("duraint", 0.99, "geraint", False),
        ("bail", 0.9, "bayle", True),
        ("bail", 0.9, "bell", False),
    ],
)
def test_endings_vowels_and_doubt_decide_for_a_model_of_pieces(heard, confidence, phrase, taken):
    (word,) = respeller(CASED, [phrase]).respell(said(heard, confidence))
    assert word.word == (phrase if taken else heard)


@pytest.mark.parametrize(
    ("heard", "phrase", "taken"),
    [
        ("man on", "Manon", False),
        ("a penny", "apenny", False),
        ("every day", "everyday", False),
        ("bit bucket", "Bitbucket", True),
        ("pine avon", "pineavon", True),
    ],
)
def test_common_words_that_the_model_is_sure_of_are_not_joined(heard, phrase, taken):
    words = respeller(CASED, [phrase]).respell(said(heard, SURE))
    assert join_words(words) == (phrase if taken else heard)


@pytest.mark.parametrize(
    ("before", "heard", "language", "expected"),
    [
        ("wir nutzen", "ta chy", "de", "tachy"),
        ("wir nutzen", "ta chy", None, "tachy"),
        ("wir fragten", "die go", None, "diego"),
        ("live and let", "die go", None, "die go"),
    ],
)
def test_english_counts_keep_no_run_of_another_language_apart(before, heard, language, expected):
    many = Vocabulary((*CHARACTERS, "▁the", "▁and", "▁nicht", "▁zwei"))
    respell = Booster(many).compile(("diego", "tachy"), language).respeller.respell
    assert join_words(respell(said(f"{before} {heard}", SURE))) == f"{before} {expected}"


@pytest.mark.parametrize(
    ("one", "alike", "unlike"),
    [
        ("bale", "bail", "ball"),
        ("jimmie", "jimmy", "jammy"),
        ("knight", "nite", "knit"),
        ("odours", "odors", "odious"),
        ("scull", "skull", "school"),
    ],
)
def test_spellings_that_are_said_alike_share_a_pronunciation(one, alike, unlike):
    assert pronunciation(one) == pronunciation(alike) != pronunciation(unlike)


@pytest.mark.parametrize("growing", [False, True])
def test_a_stream_respells_as_a_file_does_and_keeps_what_it_has_settled(growing):
    shared = respeller()
    choices = ["bit", "bucket", "bit bucked", "joselyn", "mary ann smith", "mary", "the", "a."]
    for seed in range(100):
        generator = np.random.default_rng(seed)
        words, time = [], 0.0
        for text in " ".join([*generator.choice(choices, 10), "cubernetes"]).split():
            words.append(Word(text, time, round(time + 0.2, 3), generator.choice([SURE, UNSURE])))
            time = round(time + generator.choice([0.2, 0.3, 0.6, 1.5], p=[0.5, 0.3, 0.1, 0.1]), 3)
        utterances, results, done = (
            Utterances(0.6, 0.4, growing, True, None, stage(shared), silent_levels(), 0),
            [],
            0,
        )
        while (last := done + generator.integers(0, 4)) < len(words):
            until = words[last].end + generator.choice([0, 0.7]) * (
                last + 1 == len(words) or words[last + 1].start > words[last].end + 1
            )
            done = last + utterances.hear(Heard(until, words[done:last], [words[last]]))
            results += iter(utterances.take, None)
        utterances.flush(Heard(time + 1, words[done:], []))
        results += iter(utterances.take, None)
        assert join_results(results).words == shared.respell(words) != words
        for result, following in pairwise(results):
            assert result.is_final or following.text.startswith(result.text[: result.settled])


def test_the_rest_of_a_final_word_is_not_respelt():
    utterances = Utterances(0.6, 0.4, True, False, None, stage(respeller()), silent_levels(), 0)
    rest, name = said("joselyn joselyn", UNSURE)
    utterances.hear(Heard(rest.end, [], [rest], attached=True))
    utterances.flush(Heard(name.end, [rest, name], []))
    assert utterances.take().text == "joselyn Jocelyn"


def test_every_way_in_respells(recognizer):
    speech = speak(25)
    short = speech.samples[: 8 * 16_000]
    heard = max(speech.words[:10], key=len)
    phrase = heard + heard[-1]

    def expected(plain):
        return [phrase if word.word == heard else word.word for word in plain.words]

    with recognizer.stream(boost=phrase) as stream:
        stream.feed(speech.samples)
        stream.finish()
        live = join_results(stream)
    (many,) = recognizer.transcribe_many([short], boost=phrase)
    assert many.text == recognizer.transcribe(short, boost=phrase).text
    assert many.text.split() == expected(recognizer.transcribe(short)) and phrase in many.text
    assert live.text == recognizer.transcribe(speech.samples, boost=phrase).text
    assert live.text.split() == expected(recognizer.transcribe(speech.samples))
