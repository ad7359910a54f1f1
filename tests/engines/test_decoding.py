"""Every back end's batched search against the naive loop on each clip alone."""

from collections import Counter, deque

import numpy as np
import pytest

from support.naive_greedy import assert_same, naive_greedy, random_phrase_graph, with_random_script
from support.tiny_models import LONGEST, OPTIONS, babble, opened, tiny_model, with_weights
from tachy_engines.backend import Clip
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.phrase_graph import NO_PHRASES


@pytest.fixture(scope="module", params=["rnnt", "tdt", "wav2vec2"])
def model(request):
    return tiny_model(request.param)


@pytest.fixture(scope="module")
def backend(model, device):
    with opened(model, device) as backend:
        yield backend


def alone(model, clips):
    encoder = CpuEncoder(model, OPTIONS)
    return [naive_greedy(model, encoder.encode([clip])[0], clip.phrases) for clip in clips]


def run_in_random_batches(backend, clips, random):
    """Yields (index, tokens), with as many steps under way as the back end allows."""
    waiting, running = list(random.permutation(len(clips))), deque()
    while waiting or running:
        if waiting and len(running) < backend.depth:
            size = random.integers(1, backend.shapes[-1].rows + 1)
            batch, waiting = waiting[:size], waiting[size:]
            running.append((batch, backend.step([clips[index] for index in batch])))
        else:
            batch, step = running.popleft()
            yield from zip(batch, step.result(), strict=True)


def test_any_batch_gives_each_clips_own_tokens(model, backend):
    random = np.random.default_rng(1)
    clips = [Clip(babble(random, length)) for length in [LONGEST, *random.integers(1000, LONGEST, 23)]]
    expected = alone(model, clips)
    per_frame = Counter(count for row in expected for count in Counter(token[1] for token in row).values())
    assert set(per_frame) == {1, 2, 3}, "the model has to reach the cap, and also stop short of it"
    assert len({token[0] for row in expected for token in row}) > 8
    assert per_frame.total() < 0.9 * sum(model.config.encoder.frames(len(clip.samples)) for clip in clips)
    for _ in range(4):
        for index, tokens in run_in_random_batches(backend, clips, random):
            assert_same(tokens, expected[index])


def test_the_fullest_batch_of_every_class(model, backend):
    random = np.random.default_rng(2)
    for rows, samples in backend.shapes:
        clips = [Clip(babble(random, samples)) for _ in range(rows)]
        for tokens, expected in zip(backend.step(clips).result(), alone(model, clips), strict=True):
            assert_same(tokens, expected)


def test_rows_with_no_frames_give_nothing_and_harm_no_other(model, backend):
    random = np.random.default_rng(3)
    clips = [Clip(babble(random, length)) for length in (0, 1, 20_000, 159, 0)]
    results = backend.step(clips).result()
    assert [len(results[row].ids) for row in (0, 1, 3, 4)] == [0, 0, 0, 0]
    assert_same(results[2], alone(model, [clips[2]])[0])
    assert len(results[2].ids) > 0
    assert len(backend.step(clips[:1]).result()[0].ids) == 0


def test_each_row_follows_its_own_phrases(model, backend):
    random = np.random.default_rng(4)
    graphs = [None, *(random_phrase_graph(random, model.config.head.blank) for _ in range(3))]
    clips = [Clip(babble(random, random.integers(8000, LONGEST)), graphs[row % 4]) for row in range(12)]
    expected = alone(model, clips)
    assert expected != alone(model, [Clip(clip.samples) for clip in clips])
    for index, tokens in run_in_random_batches(backend, clips, random):
        assert_same(tokens, expected[index])


def test_each_row_keeps_to_its_own_script_with_or_without_phrases(model, backend):
    random, blank = np.random.default_rng(8), model.config.head.blank
    unkept = [NO_PHRASES, random_phrase_graph(random, blank), NO_PHRASES, None] * 3
    graphs = [graph and with_random_script(random, blank, graph) for graph in unkept]
    clips = [Clip(babble(random, random.integers(8000, LONGEST)), graph) for graph in graphs]
    expected = alone(model, clips)
    free = alone(model, [Clip(clip.samples, graph) for clip, graph in zip(clips, unkept, strict=True)])
    assert sum(one != other for one, other in zip(expected, free, strict=True)) > 5
    for index, tokens in run_in_random_batches(backend, clips, random):
        assert_same(tokens, expected[index])


def test_padding_changes_nothing(model):
    random = np.random.default_rng(5)
    encoder = CpuEncoder(model, OPTIONS)
    clips = [Clip(babble(random, length)) for length in (LONGEST, 801, 7777, 12_800, 30_001)]
    for clip, padded in zip(clips, encoder.encode_together(clips), strict=True):
        np.testing.assert_allclose(padded, encoder.encode([clip])[0], atol=2e-4)


def test_a_huge_key_bias_costs_no_precision(model):
    """This one would drown the scores in fp32, as the starter's would in fp16."""
    random = np.random.default_rng(6)
    names = [name for name in model.weights if name.endswith(("linear_k.bias", "k_proj.bias"))]
    assert names
    biased = with_weights(model, {name: random.normal(0, 1e6, model.weights[name].shape) for name in names})
    clips = [Clip(babble(random, LONGEST))]
    expected, actual = (CpuEncoder(one, OPTIONS).encode(clips)[0] for one in (model, biased))
    np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize("kind", ["rnnt", "tdt"])
def test_all_blanks(kind, device):
    random = np.random.default_rng(6)
    with opened(tiny_model(kind, blank_bias=100), device) as backend:
        results = backend.step([Clip(babble(random, length)) for length in (LONGEST, 5000)]).result()
    assert [len(tokens.ids) for tokens in results] == [0, 0]


@pytest.mark.parametrize("kind", ["rnnt", "tdt"])
def test_every_frame_at_the_cap_fills_the_output_and_loses_nothing(kind, device):
    model = tiny_model(kind, blank_bias=-100)
    bias = model.weights["joint.out.bias"].copy()
    bias[model.config.head.blank + 2 :] = -100  # every duration but 0
    model = with_weights(model, {"joint.out.bias": bias})
    random = np.random.default_rng(7)
    with opened(model, device) as backend:
        clips = [Clip(babble(random, LONGEST)) for _ in range(backend.shapes[-1].rows)]
        results = backend.step(clips).result()
    for tokens, expected in zip(results, alone(model, clips), strict=True):
        assert tokens.frames.tolist() == np.repeat(range(32), 3).tolist()
        assert_same(tokens, expected)
