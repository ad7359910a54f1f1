"""Several replicas behind one scheduler."""

from collections import Counter, defaultdict
from dataclasses import asdict

import numpy as np
import pytest

import tachy
from support.tiny_models import OPTIONS, babble, tiny_model
from tachy.live.results import join_results
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.cpu.backend import CpuBackend


def saved(kind, folder):
    save_folder(tiny_model(kind), folder / kind)
    return folder / kind


def recordings(count):
    random = np.random.default_rng(5)
    return [babble(random, length) for length in random.integers(8000, 40_000, count)]


def assert_two_replicas_share_the_work_of_one(model, one, two, backend_type, monkeypatch):
    audio = recordings(60)
    with tachy.load(model, one, **asdict(OPTIONS)) as recognizer:
        expected = [transcript.text for transcript in recognizer.transcribe_many(audio)]
    assert len(set(expected)) > 50

    with tachy.load(model, two, **asdict(OPTIONS)) as recognizer:
        clips, step = Counter(), backend_type.step

        def counted(backend, batch):
            clips[id(backend)] += len(batch)
            return step(backend, batch)

        monkeypatch.setattr(backend_type, "step", counted)
        assert [transcript.text for transcript in recognizer.transcribe_many(audio * 5)] == expected * 5
    assert len(clips) == 2
    assert clips.total() == 300


def test_two_cpu_replicas_give_the_text_of_one(tmp_path, monkeypatch):
    model = saved("tdt", tmp_path)
    assert_two_replicas_share_the_work_of_one(model, "cpu", "cpu,cpu", CpuBackend, monkeypatch)


@pytest.mark.gpu
def test_two_replicas_on_one_gpu_give_the_text_of_one(tmp_path, monkeypatch):
    from tachy_engines.cuda.backend import CudaBackend

    model = saved("tdt", tmp_path)
    assert_two_replicas_share_the_work_of_one(model, "cuda", "cuda:0,0", CudaBackend, monkeypatch)


def test_streams_are_spread_and_each_stays_on_its_replica(tmp_path, monkeypatch):
    model, audio = saved("cache-aware", tmp_path), recordings(4)

    def hear_together(recognizer):
        streams = [recognizer.stream(interim=False) for _ in audio]
        for start in range(0, 40_000, 4000):
            for stream, samples in zip(streams, audio, strict=True):
                stream.feed(samples[start : start + 4000])
        for stream in streams:
            stream.finish()
        return [join_results(stream).text for stream in streams]

    with tachy.load(model, "cpu", **asdict(OPTIONS)) as recognizer:
        expected = hear_together(recognizer)
    assert len(set(expected)) == 4

    with tachy.load(model, "cpu,cpu", **asdict(OPTIONS) | {"max_streams": 2}) as recognizer:
        chunks_seen, step_live = defaultdict(list), CpuBackend.step_live

        def noted(backend, chunks):
            for slot, number in zip(chunks.slots, chunks.numbers, strict=True):
                chunks_seen[id(backend), slot].append(number)
            return step_live(backend, chunks)

        monkeypatch.setattr(CpuBackend, "step_live", noted)
        assert hear_together(recognizer) == expected
    assert list(Counter(backend for backend, _ in chunks_seen).values()) == [2, 2]
    assert all(numbers == list(range(len(numbers))) for numbers in chunks_seen.values())
