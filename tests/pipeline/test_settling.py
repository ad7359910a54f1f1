"""Overlapping hearings that differ, as the default model's do, still give each word once."""

import pytest

from tachy import Word
from tachy.live.hearings import Hearing
from tachy.live.settling import Settler

TOKEN_SECONDS = 0.3


def spelt(text, first, confidence, since=0.0):
    """Each token takes the same time. `|` parts the tokens of one word, and `_` is a gap."""
    words, time = [], first
    for written in text.split():
        timed = [(token, time + n * TOKEN_SECONDS) for n, token in enumerate(written.split("|"))]
        time += len(timed) * TOKEN_SECONDS
        if written != "_" and (timed := [(token, start) for token, start in timed if start >= since]):
            words.append(Word("".join(token for token, _ in timed), timed[0][1], time, confidence))
    return words


def heard(text, end, first=3.0, start=0.0, confidence=1.0):
    return Hearing(
        start, end, spelt(text, first, confidence), lambda time: spelt(text, first, confidence, time), None
    )


def settled_text(*hearings):
    settler, words = Settler(0, 0.96), []
    for hearing in hearings:
        words += settler.settle(settler.read(hearing, settler.reading), closing=hearing is hearings[-1])
    return " ".join(word.word for word in words)


@pytest.mark.parametrize("later", ["twenty five", "twenty|-five", "2|5", "Twenty five,"])
def test_a_number_that_is_spelt_anew_after_half_of_it_settled_comes_once(later):
    first = "table for twenty five people"
    text = settled_text(heard(first, 4.5), heard(first, 4.8), heard(f"table for {later} people please", 6))
    assert text.replace(",", "") == "table for twenty five people please"


def test_a_word_that_outgrows_all_that_was_heard_gives_its_new_part():
    early = "room twenty _ _ _"
    late = heard("room 20|-|4|7|1 please", 7)
    assert settled_text(heard(early, 4.2), heard(early, 4.6), late) == "room twenty 471 please"


@pytest.mark.parametrize("drift", [-0.4, 0, 0.4])
def test_words_whose_times_move_are_not_doubled_and_real_repeats_stay(drift):
    text = "he said no no no and then left"
    later = heard(text, 7, first=3 + drift)
    assert settled_text(heard(text, 4.6), heard(text, 5.1), later) == text


@pytest.mark.parametrize("later", ["", "she gave _ _ _ her", "_ _ _ _ _ her"])
def test_a_phrase_that_a_later_hearing_skips_is_kept(later):
    text = "she gave the bottles to her"
    assert settled_text(heard(text, 5.2), heard(later, 6)) == text


@pytest.mark.parametrize(("confidence", "text"), [(0.95, "Yes."), (0.7, "")])
def test_a_lone_word_that_the_closing_window_skips_is_kept_if_the_model_was_sure(confidence, text):
    assert settled_text(heard("Yes.", 3.4, confidence=confidence), heard("", 4)) == text


def test_a_word_made_up_at_a_windows_end_is_taken_back():
    assert settled_text(heard("a similar process, were", 4.2), heard("a similar process.", 5)) == (
        "a similar process."
    )


def test_a_window_that_starts_inside_a_word_does_not_replace_it():
    later = heard("thing more", 6, first=3.6, start=3.55)
    assert settled_text(heard("say some|thing more", 4.6), later) == "say something more"


def test_a_sentence_that_the_model_makes_up_on_one_frame_is_left_out():
    made_up = [Word(word, 4.2, 4.2, 0.2) for word in ["If", "you're", "not", "going", "to"]]
    astray = Hearing(0, 8, made_up, lambda _: [], None)
    assert settled_text(heard("in the grate", 4.4), astray, heard("in the grate", 9)) == "in the grate"


@pytest.mark.parametrize(
    ("first", "later", "text"),
    [
        ("the sea beyond. _ _ _", "the sea beyond, but we", "the sea beyond. But we"),
        ("the sea beyond, but _ _", "the sea beyond. But we", "the sea beyond, but we"),
        ("the sea beyond, rose _ _", "the sea beyond. Rose up", "the sea beyond, rose up"),
        ("the sea beyond, _ _ _", "the sea beyond, Anna said", "the sea beyond, Anna said"),
        ("we spoke to mark _ _", "we spoke to Mark then", "we spoke to Mark then"),
    ],
)
def test_the_case_of_a_word_follows_the_mark_that_has_settled(first, later, text):
    assert settled_text(heard(first, 4.4), heard(first, 4.8), heard(later, 6)) == text


def test_spoken_digits_wait_for_a_hearing_with_more_after_them():
    early = "call five _ _ two one two now"
    late = heard("call five five five two one two now", 9)
    assert settled_text(heard(early, 5.8), heard(early, 6.8), late) == "call five five five two one two now"
