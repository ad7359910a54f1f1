"""The words, marks and capitals where two hearings meet."""

import numpy as np
import pytest

from support.tones import RATE, ToneBackend, hush, speak, tone_recognizer
from tachy import Word
from tachy.audio.cutting import Cutter, Piece
from tachy.recordings.joining import Joiner
from tachy.text.stitching import new_words, spliced, stitch_at_pause


def words(text):
    """Each is written word@start, and lasts 0.25 s, or word@start-end."""
    made = []
    for written in text.split():
        word, _, times = written.partition("@")
        start, _, end = times.partition("-")
        made.append(Word(word, float(start), float(end or float(start) + 0.25), 1))
    return made


def text_of(joined):
    times = [time for word in joined for time in (word.start, word.end)]
    assert times == sorted(times)
    return " ".join(word.word for word in joined)


@pytest.mark.parametrize("pause", [0.5, 0.85])
def test_cuts_in_short_pauses_leave_no_capitals_or_full_stops(pause):
    speech = speak(200, pause_every=9, pause=pause)
    with tone_recognizer(ToneBackend(40, sentences=True)) as recognizer:
        assert recognizer.transcribe(speech.samples).text == speech.text.capitalize() + "."
        assert recognizer.transcribe(speech.samples, second_hearings=False).text.count(".") > 8


def test_no_audio_is_heard_twice_at_a_clear_pause():
    speech, backend = speak(200, pause_every=9, pause=1.1), ToneBackend(40)
    with tone_recognizer(backend) as recognizer:
        assert recognizer.transcribe(speech.samples).text == speech.text
    assert len(backend.clips) > 8
    assert sum(len(clip.samples) for clip in backend.clips) == len(speech.samples)


@pytest.mark.parametrize(
    ("last", "first", "joined"),
    [
        ("um", "Yesterday", "um yesterday"),
        ("um", "Although", "um although"),
        ("um", "I'm", "um I'm"),
        ("met", "Anna", "met Anna"),
        ("left.", "Yesterday", "left. Yesterday"),
        ("left.", "but", "left. But"),
    ],
)
def test_the_word_after_a_clear_pause_is_cased_by_the_mark_before_it(last, first, joined):
    joiner, texts = Joiner(across_pauses=True), ["Not@1 yesterday.@2", f"We@11 {last}@12", f"{first}@21"]
    given = [
        word
        for number, text in enumerate(texts)
        for word in joiner.add(Piece(number * 10 * RATE, hush(10)), words(text), number == 2, None)
    ]
    assert text_of(given) == f"Not yesterday. We {joined}"


def test_pieces_run_on_past_the_same_cuts_but_not_through_a_long_silence():
    audio = np.concatenate([speak(60, pause_every=9).samples, hush(60), speak(60, pause_every=9).samples])
    found = []
    for run_on, block in ((False, RATE), (True, RATE), (True, 9973)):
        cutter, pieces = Cutter(40 * RATE, run_on), []
        for start in range(0, len(audio), block):
            cutter.add(audio[start : start + block])
            pieces += [(piece.start / RATE, piece.overlap / RATE) for piece in iter(cutter.cut, None)]
        found.append(pieces)
    plain, running, in_other_blocks = found
    assert running == in_other_blocks
    assert [start for start, _ in running] == [start for start, _ in plain]
    assert all(1.5 <= overlap <= 3.5 for _, overlap in running[:3])
    assert any(overlap == 0 for _, overlap in running)


@pytest.mark.parametrize(
    ("earlier", "later", "joined"),
    [
        ("beyond,@9 but@10.2 we@10.6 shh.@11.8", "But@10.3 we@10.7 should@11.9", "beyond, but we should"),
        ("it.@9 Well@10.2 I@10.6", "well,@10.3 I@10.7", "it. Well, I"),
        ("saw@9 Teresa@10.1 there@10.8", "Theresa@10.1 there@10.9 too@11.2", "saw Teresa there too"),
        ("so@9 yes.@10.2 No.@10.7 In@11.5", "Yes.@10.2 In@11.6 May@11.9", "so yes. No. In May"),
        ("so@8 uh@9 go@11", "So@10.2 I@10.6 go@11.1", "so uh so I go"),
        ("is@9 one@10.1 one@10.4 one@10.7", "One@10.3 one@10.6 one@10.9 two@11.2", "is one one one two"),
        ("in@8 2025,@9-10.9 my@11.2", "Twenty@10.2 five,@10.6 my@11.3 guest@11.6", "in 2025, my guest"),
        ("ends.@9 On@10.2 the@10.6 fo@11.8", "", "ends. On the"),
        ("beyond.@9", "but@10.3 we@10.7", "beyond. But we"),
        ("why?@9", "and@10.3", "why? And"),
        ("Dr.@9", "de@10.3 Witt@10.6", "Dr. de Witt"),
        ("it@8 opened,@9", "It@10.3 had@10.7", "it opened, it had"),
        ("met@9", "Anna@10.3", "met Anna"),
    ],
)
def test_the_text_at_a_cut_is_that_of_the_hearing_across_it(earlier, later, joined):
    assert text_of(stitch_at_pause(words(earlier), words(later), 10, 12)) == joined


def test_figures_that_neither_piece_heard_whole_are_not_doubled():
    earlier, later, (stump,) = words("call@8 555-21@9-11.9"), words("212-9876@10.3-14"), words("555@9-9.8")
    assert text_of(stitch_at_pause(earlier, later, 10, 12, stump)) == "call 555 212-9876"


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        ("side.@1 Could@5", "Side@1.1 of@2 it,@3 could@5.1 I.@5.6", "side of it, could"),
        ("side.@1 could@5", "Of@2 it.@3", "side. Of it, could"),
        ("side@1 Teresa@5", "of@2 it@3 Theresa@4.9-5.4", "side of it Teresa"),
        ("$134.@1 Is@6", "four@2.2 dollars.@2.6 Good.@4", "$134. Good. Is"),
    ],
)
def test_recovered_words_fit_between_their_neighbours(first, second, joined):
    first, second = words(first), words(second)
    assert text_of(spliced(first, 1, second, new_words(first, 1, second))) == joined
