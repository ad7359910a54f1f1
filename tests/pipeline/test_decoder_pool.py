"""Files that other processes decode give what the same files give in threads."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tachy
from support.tiny_models import babble, tiny_model
from tachy.audio import open_audio, process_pool
from tachy.audio.process_pool import DecoderPool
from tachy.system.processes import start_module
from tachy_engines.checkpoints.folder import save_folder


def started(pool):
    pool.start()
    deadline = time.monotonic() + 60
    while not pool.ready:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return pool


@pytest.fixture
def files(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    for name, samples, rate in [
        ("short.flac", 20_000, 16_000),
        ("44k.wav", 60_000, 44_100),
        ("long.wav", 90_000, 16_000),
    ]:
        soundfile.write(name, babble(random, samples), rate)
    soundfile.write("silent.wav", np.zeros(9000), 16_000)
    Path("cut.wav").write_bytes(Path("44k.wav").read_bytes()[:70_000])
    Path("text.wav").write_text("not audio")
    excerpt = tachy.Excerpt("long.wav", 1.0, 2.0)
    return [
        "short.flac",
        Path("44k.wav"),
        excerpt,
        "silent.wav",
        "long.wav",
        "cut.wav",
        "text.wav",
        "missing.wav",
    ]


def test_it_takes_the_plain_files_and_leaves_the_rest(files):
    os.mkfifo("pipe")
    pool = started(DecoderPool(1, max_samples=40_960))
    results = [future.result(30) for future in [pool.submit(file, open_audio) for file in [*files, "pipe"]]]
    assert [result and len(result.samples) for result in results] == [
        20_000,
        21_769,
        32_000,
        9000,
        *[None] * 5,
    ]
    assert (
        pool.submit("short.flac", partial(open_audio, limits=tachy.AudioLimits(max_seconds=1))).result(30)
        is None
    )
    pool.close()
    assert pool.submit("short.flac", open_audio).result(30) is None


def test_a_process_that_dies_is_replaced(files, monkeypatch, caplog):
    processes = []
    monkeypatch.setattr(
        process_pool, "start_module", lambda *a, **k: processes.append(start_module(*a, **k)) or processes[-1]
    )
    pool = started(DecoderPool(1, max_samples=40_960))
    for _ in range(2):
        processes[-1].kill()
        processes[-1].wait()
        results = [future.result(60) for future in [pool.submit(files[0], open_audio) for _ in range(100)]]
        assert 1 <= results.count(None) <= process_pool.FILES_AT_ONCE and results[-1]
    assert len(processes) == 3 and caplog.text.count("status -9. Starting another") == 2
    pool.close()


def test_transcripts_warnings_errors_and_order_are_the_same(files, tmp_path, monkeypatch):
    def outcomes():
        results = recognizer.transcribe_many(files * 8, return_errors=True)
        return [str(r) if isinstance(r, Exception) else (r.text, r.duration, r.warnings) for r in results]

    save_folder(tiny_model("tdt"), tmp_path / "model")
    with tachy.load(tmp_path / "model", "cpu", max_clip_seconds=2.56, threads=1) as recognizer:
        expected = outcomes()
        pool = recognizer._pipeline.decoders = started(DecoderPool(2, recognizer.scheduler.max_clip_samples))
        submitted = []
        submit = pool.submit
        monkeypatch.setattr(pool, "submit", lambda *task: submitted.append(task) or submit(*task))
        assert outcomes() == expected
    assert len(submitted) > 30 and expected[0][0] and expected[5][2]
