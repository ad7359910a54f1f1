"""Streams, through a cache-aware model."""

import string
from itertools import pairwise

import numpy as np
import pytest

import tachy
from seeding.weights import seeded_checkpoint
from support.tones import RATE, ToneBackend, tone_recognizer
from tachy.audio import read_audio, sample_clip_path
from tachy.live.results import join_results
from tachy_engines.backend import Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.config import ConformerConfig, HeadConfig, MelConfig, ModelConfig
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.live_layout import LiveLayout
from tachy_engines.vocabulary import Vocabulary

ENCODER = ConformerConfig(
    MelConfig(32, normalize=False), 1, 32, 2, 32, 8, False, False,
    causal_subsampling=True, conv_context=(8, 0), conv_norm="layer", chunked_attention=True,
    contexts=((14, 1), (14, 6)),
)  # fmt: skip
CONFIG = ModelConfig(ENCODER, HeadConfig(64, 16, 1, 16))
PIECES = ("▁", "▁good", "▁night", "ly", ".", "<en-US>")


class ScriptedBackend(ToneBackend):
    """Emits given pieces at given frames."""

    live, live_rows = LiveLayout.of(CONFIG, 2), 2

    def __init__(self, script):
        super().__init__()
        self.frames = np.int32([frame for frame, _ in script])
        self.ids = np.int32([PIECES.index(piece) for _, piece in script])

    def tokens(self, chosen):
        frames = self.frames[chosen]
        return Tokens(self.ids[chosen], frames, np.ones_like(frames), np.zeros(len(frames), np.float32))

    def step(self, clips):
        return FinishedStep([self.tokens(self.frames >= 0) for _ in clips])

    def step_live(self, chunks):
        if self.error:
            raise self.error
        return FinishedStep([self.tokens(self.frames // 2 == number) for number in chunks.numbers])


def scripted(backend):
    return tone_recognizer(backend, Checkpoint("scripted", CONFIG, {}, Vocabulary(PIECES), ""))


def noise(seconds):
    return np.random.default_rng(0).normal(0, 0.1, seconds * RATE).astype(np.float32)


def run(recognizer, *messages, **options):
    with recognizer.stream(**options) as stream:
        results = []
        for message in messages:
            stream.finalize() if message is None else stream.feed(message)
            results += stream.poll()
        stream.finish()
        return results + list(stream)


def only_finals(results):
    return [result for result in results if result.is_final]


def test_a_pause_ends_the_utterance_and_a_late_full_stop_starts_none():
    script = [(2, "▁good"), (6, "▁night"), (30, "."), (31, "<en-US>"), (60, "▁good"), (62, "ly")]
    with scripted(ScriptedBackend(script)) as recognizer:
        results = only_finals(run(recognizer, noise(8)))
    assert [(r.text, r.end, r.attached, r.language) for r in results] == [
        ("good night", 1.16, False, None),
        (". goodly", 5.64, True, "en-US"),
        ("", 8, False, "en-US"),
    ]
    assert join_results(results).text == "good night. goodly"


@pytest.mark.parametrize("endpointing", [0, 1, None])
def test_any_timing_of_tokens_adds_up_to_the_files_text(endpointing):
    for seed in range(40):
        generator = np.random.default_rng(seed)
        frames = np.cumsum(generator.choice([0, 1, 3, 9, 30], 25, p=[0.2, 0.3, 0.2, 0.2, 0.1]))
        script = [(frame, generator.choice(PIECES)) for frame in frames if frame < 125]
        with scripted(ScriptedBackend(script)) as recognizer:
            results = run(recognizer, *np.split(noise(10), 20), endpointing=endpointing)
            assert join_results(results).text == recognizer.transcribe(noise(10)).text, script
        for result, following in pairwise(results):
            assert following.start == (result.end if result.is_final else result.start)
            assert result.is_final or following.text.startswith(result.text[: result.settled]), script
        assert all(r.start <= w.start <= w.end <= r.end for r in results for w in r.words), script


def test_no_time_lies_past_the_end_of_the_stream():
    samples = noise(1)[: 11 * 1280 + 1200]
    with scripted(ScriptedBackend([(11, "▁good"), (11, "▁night"), (12, "▁good")])) as recognizer:
        streamed = join_results(run(recognizer, samples))
        assert streamed == recognizer.transcribe(samples)
    assert len(streamed.words) == 3 and streamed.words[0].end == len(samples) / RATE


def test_a_word_that_never_ends_does_not_grow_for_ever():
    with scripted(ScriptedBackend([(frame, "ly") for frame in range(500)])) as recognizer:
        results = run(recognizer, noise(40))
    assert join_results(results).text == "ly" * 500
    assert max(len(result.text) for result in results) < 210


def test_a_device_failure_is_not_taken_for_the_streams_end():
    backend = ScriptedBackend([])
    backend.error = RuntimeError("fell off the bus")
    with scripted(backend) as recognizer, pytest.raises(tachy.DeviceError):
        run(recognizer, noise(1))


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "seeded"
    save_folder(seeded_checkpoint(CONFIG, seed=1), folder)
    with tachy.load(folder, "cpu", threads=1, chunk_ms=560, max_streams=1) as recognizer:
        assert recognizer.scheduler.live.chunk_frames == 7
        yield recognizer


def test_a_stream_equals_the_file_however_it_is_cut(seeded):
    samples = read_audio(sample_clip_path())
    expected = seeded.transcribe(samples).text
    whole = only_finals(run(seeded, samples))
    assert len(expected) > 10 and join_results(whole).text == expected
    cuts = np.sort(np.random.default_rng(0).integers(0, len(samples), 100))
    assert only_finals(run(seeded, *np.split(samples, cuts))) == whole


def test_finalize_needs_no_second_slot_and_each_turn_equals_its_file(seeded):
    first, second = np.split(read_audio(sample_clip_path()), [30_001])
    results = only_finals(run(seeded, first, None, second))
    turn = [result.flushed for result in results].index(True) + 1
    assert results[turn - 1].end == len(first) / RATE
    assert join_results(results[:turn]).text == seeded.transcribe(first).text
    assert join_results(results[turn:]).text == seeded.transcribe(second).text


def test_a_boosted_phrase_comes_out_of_a_file_and_a_stream_alike(seeded):
    samples = read_audio(sample_clip_path())
    plain = seeded.transcribe(samples)
    start = max((word.word for word in plain.words if word.word.isalpha()), key=len)[:4]
    phrases = [start + letter for letter in string.ascii_lowercase if start + letter not in plain.text]
    boosted = seeded.transcribe(samples, boost=phrases).text
    assert any(phrase in boosted for phrase in phrases)
    assert join_results(run(seeded, samples, boost=phrases)).text == boosted
