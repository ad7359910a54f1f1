"""The word stage, with filters that merge words, wait through pauses and warn."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest

from support.tones import silent_levels, speak
from tachy.audio.cutting import Cutter
from tachy.filters.stage import WordStage, in_every_word
from tachy.live.listener import Heard
from tachy.live.results import join_results
from tachy.live.utterances import Utterances
from tachy.pipeline.request import PreparedRequest
from tachy.text.transcript import Word, join_words


@dataclass
class Pairs:
    """`first` and the next word become one, unless over `gap` seconds lie between them."""

    first: str
    gap: float

    interest = staticmethod(in_every_word)

    def undecided(self, words, context):
        return int(words[-1].word == self.first and context.next_start - words[-1].end <= self.gap)

    def rewrite(self, words, count, context):
        done, used = [], 0
        while used < count:
            word, following = words[used], words[used + 1 : used + 2]
            if word.word == self.first and following and following[0].start - word.end <= self.gap:
                word = word._replace(word=f"{word.word}+{following[0].word}", end=following[0].end)
                context.warn(f"Joined in {context.language}.")
                used += 1
            done.append(word)
            used += 1
        return done, used


def timed(*starts_and_texts):
    return [Word(text, start, start + 0.25, 1.0) for start, text in starts_and_texts]


def test_only_undecided_words_are_held_and_a_preview_changes_nothing():
    stage = WordStage([Pairs("a", 1.0)], "de")
    x, a, b = timed((0, "x"), (0.5, "a"), (1, "b"))
    assert stage.settle([x, a], 1.0) == [x] and stage.held_from == a.start
    assert join_words(stage.preview([b])) == "a+b" and not stage.would_hold([b], 2.0)
    assert stage.warnings == () and stage.held_from == a.start
    assert join_words(stage.settle([b], 1.25)) == "a+b" and stage.warnings == ("Joined in de.",)
    assert stage.settle([a], 1.5) == [] and stage.settle([], 2.0) == [a]


def test_a_filter_can_look_back_past_a_flush():
    class Spy(Pairs):
        def rewrite(self, words, count, context):
            seen.append(join_words(context.before))
            return super().rewrite(words, count, context)

    seen, stage = [], WordStage([Spy("a", 1.0)], None)
    stage.settle(timed((0, "a"), (0.5, "b")))
    stage.settle(timed((1, "c")))
    assert seen == ["", "a b"]


@pytest.mark.parametrize("growing", [False, True])
def test_a_stream_gives_a_files_words_though_filters_reach_across_utterances(growing):
    filters, across = [Pairs("a", 2.1), Pairs("b", 0.6)], 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        starts = np.cumsum(random.choice([0.25, 0.5, 1.5, 3.0], 12)).tolist()
        words = timed(*zip(starts, random.choice(["a", "b", "c"], 12).tolist(), strict=True))
        utterances = Utterances(0.6, 0.4, growing, True, None, WordStage(filters, None), silent_levels(), 0)
        results, done = [], 0
        for until in np.arange(0, starts[-1] + 0.5, 0.25).tolist():
            begun = [word for word in words[done:] if word.start < until]
            ended = len(begun) - 1 if growing else sum(word.end <= until for word in begun)
            settled, tentative = begun[:ended], begun[ended:]
            done += len(settled) + utterances.hear(Heard(until, settled, tentative))
            results += iter(utterances.take, None)
        utterances.flush(Heard(starts[-1] + 1, words[done:], []))
        results += iter(utterances.take, None)
        expected = WordStage(filters, None).settle(words)
        assert join_results(results).words == expected
        for result, following in pairwise(results):
            assert result.is_final or following.text.startswith(result.text[: result.settled])
        across += any(word.end - word.start > 1.5 for word in expected)
    assert across > 50


def test_a_filter_sees_across_the_cuts_of_a_recording_and_its_warning_comes_out(recognizer, monkeypatch):
    samples = speak(40).samples
    unfiltered = recognizer.transcribe(samples, language="fr")
    plain = unfiltered.words
    cutter = Cutter(recognizer.scheduler.max_clip_samples)
    cutter.add(samples)
    cut = len(cutter.cut().samples) / 16_000
    before_cut = [word for word in plain if word.end <= cut][-1]
    filters = [Pairs(before_cut.word, 5.0)]
    compile_request = PreparedRequest.compile

    def with_filters(request):
        compile_request(request).filters = filters
        return request

    monkeypatch.setattr(PreparedRequest, "compile", with_filters)
    runs = []
    transcript = recognizer.submit(samples, language="fr", on_words=runs.extend).result(30)
    assert transcript.words == runs == WordStage(filters, None).settle(plain)
    assert any(word.start == before_cut.start and word.end > cut for word in transcript.words)
    assert transcript.warnings == (*unfiltered.warnings, "Joined in fr.")
