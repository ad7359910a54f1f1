"""However a stream divides its words, the filters give a file's result and show no digit on the way."""

import random
import re
from copy import copy
from itertools import product
from math import inf

import pytest

from support.filtering import filters_for, rewritten_whole, stage_for, timed
from tachy.filters.redaction import MARKER
from tachy.filters.stage import WordStage, in_every_word
from tachy.filters.whole_recording import WholeRewriter
from tachy.live.levels import Levels
from tachy.live.listener import Heard
from tachy.live.utterances import Utterances
from tachy.text.transcript import join_words

POOL = """
    one one two four five nine oh double twenty twenty-five thirty nineteen ten hundred thousand million a
    and point percent dollars cents first second of may at or to um um once due the cat sat new york, york,
    york. seven, one. 12 555 4111 $5 vingt et un deux cent zwei und dreißig half p.m. |0.3 |0.7 |5 |11 |16
""".split()  # noqa: SIM905
REPLACE = {"new york": "NYC", "new": "old", "um": "", "the cat sat": "it sat", "25": "XXV"}
EVERYTHING = {"numbers": "digits", "replace": REPLACE, "redact": "numbers"}
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.mark.parametrize("names", [["numbers"], ["replace"], ["redact"], list(EVERYTHING)])
def test_a_stream_gives_the_words_of_a_file(names):
    options, changed = {name: EVERYTHING[name] for name in names}, 0
    for seed in range(200):
        rng = random.Random(seed)
        words = timed(" ".join(rng.choices(POOL, k=25)))
        expected = rewritten_whole(words, **options)
        stage, given, done = stage_for(**options), [], 0
        while done < len(words):
            new = words[done : done + rng.choice((1, 1, 2, 5))]
            done += len(new)
            following = words[done].start if done < len(words) else new[-1].end + 20
            given += stage.settle(new, rng.uniform(new[-1].end, following))
            given += stage.settle([], following) if rng.random() < 0.5 else []
        assert given + stage.settle([]) == expected, seed
        changed += expected != words
    assert changed > 100


def test_a_file_judges_foreign_number_words_in_english_text_as_a_stream_does():
    pool = "the you that with my once once, due dos mil veinte y vingt-deux coma dreizehn siebenundzwanzig"
    changed = 0
    for seed in range(300):
        words = timed(" ".join(random.Random(seed).choices(pool.split(), k=10)))
        stage = stage_for(numbers="digits")
        expected = stage.settle(words, words[-1].end + 20)
        assert rewritten_whole(words, numbers="digits") == expected, seed
        changed += expected != words
    assert changed > 100


@pytest.mark.parametrize("name", ["numbers", "redact"])
def test_no_word_that_would_change_is_passed_over_as_of_too_little_interest(name):
    slight = "a oh o double triple point to um un une virgule et once one 5 percent hundred cat".split()  # noqa: SIM905
    slight += ["ein", "und-zwanzig"]
    (one,) = filters_for(**{name: EVERYTHING[name]})
    thorough, changed = copy(one), 0
    thorough.interest = in_every_word
    for text in product(slight, repeat=3):
        words = timed(" ".join(text))
        expected = WordStage([thorough], None).settle(words)
        assert WholeRewriter([one], None).rewrite(words)[0] == expected, text
        changed += expected != words
    assert changed > 300


@pytest.mark.parametrize(
    ("text", "options", "held"),
    [
        ("it costs twenty", {"numbers": "digits"}, "twenty"),
        ("it costs twenty dollars a day", {"numbers": "digits"}, ""),
        ("it costs twenty.", {"numbers": "digits"}, ""),
        ("I love new", {"replace": {"new york": "NYC"}}, "new"),
        ("I love new york", {"replace": {"new york": "NYC"}}, ""),
        ("it is twenty, um,", {"redact": "numbers"}, "twenty, um,"),
        ("it is twenty years old", {"redact": "numbers"}, ""),
        ("it is 4111 and so", {"redact": "numbers"}, ""),
        ("it is 4111 and", {"redact": "numbers"}, "4111 and"),
    ],
)
def test_only_what_may_still_change_is_held_and_time_releases_it(text, options, held):
    words, stage = timed(text), stage_for(**options)
    stage.settle(words, words[-1].end)
    assert join_words(word for word in words if word.start >= stage.held_from) == held
    stage.settle([], words[-1].end + 4)
    assert stage.held_from == inf


def test_a_short_number_waits_past_finalize_and_is_not_lost():
    stage = stage_for(numbers="digits", redact="numbers")
    assert join_words(stage.settle(timed("I am twenty five."), resumes_at=1.2)) == "I am"
    assert join_words(stage.settle([], 5.0)) == "25."


def card_reading(rng):
    groups = []
    for size in rng.choice(((4, 4, 4, 4), (4, 6, 5), (2,) * 8, (1,) * 12, (3, 3, 4), (3,))):
        digits = rng.choices(range(10), k=size)
        spoken = " ".join(DIGITS[digit] for digit in digits)
        groups.append(rng.choice((spoken, spoken, spoken.replace(" ", "-"), "".join(map(str, digits)))))
    joints = (" ", ", ", ". ", ", um, ", " |0.7 ", " |3 ", ". |2 Sorry, ", " and then ", " dash ")
    return "my card is " + "".join(group + rng.choice(joints) for group in groups) + "thank you"


@pytest.mark.parametrize("numbers", [None, "digits"])
def test_no_digit_shows_in_a_preview_or_at_finalize(numbers):
    harmless = {*["my", "card", "is", "um", "sorry", "and", "then", "dash", "thank", "you"], MARKER.lower()}
    for seed in range(300):
        rng = random.Random(seed)
        words, stage = timed(card_reading(rng)), stage_for(numbers=numbers, redact="numbers")
        final, shown, done = [], [], 0
        while done < len(words):
            new = words[done : done + rng.choice((1, 1, 3))]
            done += len(new)
            if rng.random() < 0.3:
                final += stage.settle(new, resumes_at=new[-1].end)
                continue
            final += stage.settle(new, words[done].start if done < len(words) else new[-1].end)
            if tentative := words[done : done + rng.randrange(5)]:
                last = tentative[-1]
                tentative[-1] = last._replace(word=last.word[: rng.randint(1, len(last.word))])
            shown += stage.preview(tentative)
        final += stage.settle([])
        assert set(re.findall("[^ ,.-]+", join_words(final + shown).lower())) <= harmless, seed
        assert re.fullmatch(r"my card is \[REDACTED\].* thank you", join_words(final)), seed


def test_the_late_rest_of_a_final_word_does_not_pass_redaction_by():
    utterances = Utterances(None, 0.5, True, True, None, stage_for(redact="numbers"), Levels(), 0.0)
    first, rest = timed("4111 |3 -2222")
    assert utterances.hear(Heard(3.0, [], [first]))
    utterances.hear(Heard(3.3, [], [rest._replace(word="-")], attached=True))
    utterances.hear(Heard(3.5, [], [rest]))
    results = list(iter(utterances.take, None))
    utterances.flush(Heard(4.0, [rest], []))
    results += iter(utterances.take, None)
    assert {result.text for result in results} == {MARKER, f"-{MARKER}"}
