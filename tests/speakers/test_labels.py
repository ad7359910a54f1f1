"""Labelling words whose vectors are made up: a direction for each speaker, under noise."""

import tracemalloc

import numpy as np
import pytest

from tachy.speakers import LiveLabeller, label_words
from tachy.speakers.turns import COST_INSIDE, best_path
from tachy.speakers.whitening import whitened
from tachy.text.word import MAX_SPEAKERS, Word

WIDTH, FRAMES = 128, 4


def talk(turns, words_in_turn=20, seed=0, noise=0.8, voices=None):
    """Words, vectors, frames and true speakers. Each turn is a sentence, and a pause follows it."""
    random = np.random.default_rng(seed)
    voices = random.normal(size=(max(turns) + 1, WIDTH)) + 0.5 if voices is None else voices
    lengths = np.broadcast_to(words_in_turn, len(turns))
    truth, turn = np.repeat(turns, lengths), np.repeat(range(len(turns)), lengths)
    starts, last = 0.32 * np.arange(len(truth)) + 0.5 * turn, np.diff(turn, append=-1) != 0
    words = [
        Word(f"w{n % 3000}" + "." * end, start, start + 0.32, 1)
        for n, (start, end) in enumerate(zip(starts.tolist(), last.tolist(), strict=True))
    ]
    vectors = FRAMES * (voices[truth] + random.normal(0, noise, (len(truth), WIDTH)))
    return words, vectors.astype(np.float32), np.full(len(truth), FRAMES), truth.tolist()


def live(words, vectors, frames, count=None, at_once=13):
    labeller, parts = LiveLabeller(count), [slice(n, n + at_once) for n in range(0, len(words), at_once)]
    return [label for part in parts for label in labeller.label(words[part], vectors[part], frames[part])]


both = pytest.mark.parametrize("label", [label_words, live])


@pytest.mark.parametrize("speakers", [1, 2, 6, 14, MAX_SPEAKERS])
@pytest.mark.parametrize("given", [False, True])
def test_a_recording_has_as_many_speakers_as_voices(speakers, given):
    *heard, truth = talk(list(range(speakers)) * 4)
    assert label_words(*heard, speakers if given else None) == truth


@pytest.mark.parametrize("speakers", [1, 2, 6])
def test_a_stream_finds_its_speakers_as_they_come(speakers):
    *heard, truth = talk(list(range(speakers)) * 5)
    assert live(*heard, at_once=10) == truth


def test_a_stream_whose_words_come_one_by_one_soon_notices_a_new_voice():
    *heard, truth = talk([0, 1] * 4)
    labels = live(*heard, at_once=1)
    assert labels[:20] == truth[:20] and labels[25:] == truth[25:]


@both
def test_a_count_is_never_passed(label):
    *heard, _ = talk(list(range(MAX_SPEAKERS + 4)) * 2, 10)
    assert set(label(*heard, 3)) == {0, 1, 2}
    assert max(label(*heard)) < MAX_SPEAKERS


@pytest.mark.parametrize(("different_words", "speakers"), [(3, 1), (60, 2)])
def test_a_few_words_said_again_and_again_make_no_speaker(different_words, speakers):
    voice, other = np.random.default_rng(0).normal(size=(2, WIDTH))
    words, vectors, frames, truth = talk(
        [0, 0, 0, 0, 0, 1] * 3, voices=np.stack([voice, voice + 1.2 * other])
    )
    for count, place in enumerate(np.flatnonzero(truth)):
        stop = "." * words[place].word.endswith(".")
        words[place] = words[place]._replace(word=f"x{count % different_words}{stop}")
    assert len(set(label_words(words, vectors, frames))) == speakers


def voices_alike(cosine, others):
    """Two voices at this cosine, and then some that are like no other."""
    voices = np.sqrt(WIDTH) * np.eye(WIDTH)[: 2 + others]
    voices[1] = cosine * voices[0] + np.sqrt(1 - cosine**2) * voices[1]
    return voices


@pytest.mark.parametrize(
    ("turns", "speakers"), [([0, 2] * 6 + [1, 2] * 6, 2), ([0, 1, 2] * 8, 3)], ids=["apart", "answering"]
)
@pytest.mark.parametrize("cosine", [0.73, 0.8])
def test_similar_voices_that_never_answer_each_other_are_one_person(turns, speakers, cosine):
    *heard, _ = talk(turns, noise=0.3, voices=voices_alike(cosine, others=1))
    assert len(set(label_words(*heard))) == speakers


def test_a_short_exchange_is_too_little_to_show_that_two_never_answer_each_other():
    *heard, truth = talk([0, 2, 1, 2], 30, noise=0.3, voices=voices_alike(0.5, others=1))
    assert label_words(*heard) == [{0: 0, 2: 1, 1: 2}[speaker] for speaker in truth]


@pytest.mark.parametrize(("others", "speakers"), [(0, 1), (4, 6)])
def test_voices_must_be_more_alike_to_merge_in_a_crowd(others, speakers):
    *heard, _ = talk(list(range(2 + others)) * 8, noise=0.3, voices=voices_alike(0.83, others))
    assert len(set(label_words(*heard))) == speakers


def test_a_stream_notices_a_newcomer_after_an_hour():
    *heard, truth = talk([0, 2] * 250 + [1, 0] * 8, noise=0.3, voices=voices_alike(0.45, others=1))
    labels = live(*heard, at_once=20)
    assert labels[-120:] == [{0: 0, 2: 1, 1: 2}[speaker] for speaker in truth[-120:]]


def test_a_given_count_goes_to_those_who_speak_most():
    alike, stranger = np.random.default_rng(0).normal(size=(2, WIDTH))
    voices = np.stack([alike, alike + 0.8 * np.roll(alike, 1), stranger])
    *heard, truth = talk([0, 1] * 10 + [2], [20] * 20 + [4], voices=voices)
    assert label_words(*heard, 2)[:400] == truth[:400]


@both
def test_a_word_of_reply_gets_its_speaker_and_a_slip_inside_a_sentence_does_not(label):
    words, vectors, frames, truth = talk([0, 1, 0, 1, 0], [26, 26, 8, 1, 8])
    vectors[56] = vectors[30]
    assert label(words, vectors, frames) == truth


@both
def test_a_change_of_speaker_needs_no_pause_or_full_stop(label):
    words, vectors, frames, truth = talk([0, 1] * 4, 26)
    running = [Word(f"w{n}", 0.32 * n, 0.32 * (n + 1), 1) for n in range(len(words))]
    assert label(running, vectors, frames) == truth


@both
def test_words_without_frames_follow_their_neighbours(label):
    words, vectors, frames, truth = talk([0, 1, 0], 26)
    for blind in (slice(0, 2), slice(30, 36), slice(76, 78)):
        vectors[blind] = frames[blind] = 0
    assert label(words, vectors, frames) == truth
    assert label(words, 0 * vectors, 0 * frames) == [0] * len(words)


@both
@pytest.mark.parametrize("count", [None, 1, 5])
@pytest.mark.parametrize("length", [0, 1, 2])
def test_next_to_no_words(label, count, length):
    assert label(*(part[:length] for part in talk([0])[:3]), count) == [0] * length


def test_what_varies_inside_phrases_is_played_down():
    words, vectors, frames, _ = talk([0] * 60)
    vectors[:, 0] += np.random.default_rng(1).normal(0, 40, len(words))
    spreads = whitened(vectors, frames, np.arange(0, len(words), 20)).std(0) / vectors.std(0)
    assert spreads[0] < 0.4 * spreads[1:].min()


def test_three_hours_take_little_memory_and_keep_someone_who_spoke_once():
    *heard, truth = talk([0, 1, 2] * 400 + [3] + [0, 1, 2] * 100)
    label_words(*talk([0, 1] * 9)[:3])  # Its imports are not counted.
    tracemalloc.start()
    labels = label_words(*heard)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert labels == truth and peak < 80e6


def test_a_stream_keeps_only_a_few_groups():
    words, vectors, frames, _ = talk([0, 1] * 100, 10)
    labeller = LiveLabeller()
    for n in range(0, len(words), 10):
        labeller.label(words[n : n + 10], vectors[n : n + 10], frames[n : n + 10])
    assert len(labeller._groups.frames) <= 12


def test_no_path_scores_more_than_the_best_path():
    random = np.random.default_rng(0)
    paths = np.array(list(np.ndindex((3,) * 6)))
    for _ in range(20):
        scores, costs = random.normal(size=(6, 3)), random.choice([0.1, 0.5, COST_INSIDE], 6)
        totals = scores[range(6), paths].sum(1) - (np.diff(paths) != 0) @ costs[1:]
        assert best_path(scores, costs) == paths[totals.argmax()].tolist()
