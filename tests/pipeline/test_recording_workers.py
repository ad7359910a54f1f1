"""Long recordings in worker processes give what they give in this one."""

import io
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tachy
from support.servers import wait_until
from support.tones import (
    RATE,
    SENTENCE,
    BeepBackend,
    ToneBackend,
    beeps,
    conversation,
    speak,
    tone_recognizer,
)
from tachy.audio import long_mp3
from tachy.audio.process_pool import DecoderPool
from tachy.audio.reader import ListedFile
from tachy.pipeline import pipeline
from tachy.recordings import read_ahead, worker_route
from tachy.recordings.job import Job
from tachy.recordings.workers import pool, process, shared_audio
from tachy.recordings.workers.wire import pack_transcript, unpack_transcript
from tachy.text.transcript import combine_channels, detecting_language, detects_language

TESTS = Path(__file__).parents[1]
TALKS = [conversation([0, 1, 2, 0][: 2 + n % 3], 8 + n, pause_every=n + 3)[0] for n in range(6)]


def voiced_backend():
    backend = ToneBackend(sentences=True)
    backend.voiced, backend.keep_clips = True, False
    return backend


def ready(recognizer):
    return [worker for worker in recognizer._workers.pool.workers.copy() if worker.ready]


@contextmanager
def with_workers(backend, count=2):
    """Whatever the cores. An idle job stands for other work, without which no recording leaves."""
    with tone_recognizer(backend) as recognizer:
        route, request = recognizer._workers, recognizer._prepare(None, {})
        route.processes, route.capacity = count, 4 * route.capacity
        route._start(Job(recognizer._pipeline, request, lambda _: None, None))
        wait_until(lambda: len(ready(recognizer)) == count, 120)
        yield recognizer


def described(result):
    if isinstance(result, Exception):
        return type(result), str(result)
    speakers = [(type(word), word.speaker) for word in result.words]
    return detects_language(result), result, speakers, [described(one) for one in result.channels]


def outcomes(recognizer, sources, **options):
    return [described(one) for one in recognizer.transcribe_many(sources, return_errors=True, **options)]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture(scope="module")
def local():
    with tone_recognizer(voiced_backend()) as recognizer:
        recognizer._workers.processes = 0
        yield recognizer


@pytest.fixture(scope="module")
def lasting():
    with with_workers(voiced_backend()) as recognizer:
        yield recognizer


@pytest.fixture
def spread(lasting):
    """Workers still answer for a run that was abandoned, and the next test must not count those answers."""
    yield lasting
    workers = lasting._workers.pool
    wait_until(lambda: not workers._waiting and not any(one.tasks for one in workers.workers), 60)


@pytest.fixture
def from_workers(monkeypatch):
    """The transcripts that have come from workers, without their channels."""
    packed = []
    monkeypatch.setattr(pool, "unpack_transcript", lambda one: packed.append(one) or unpack_transcript(one))
    return packed


@pytest.fixture
def stalled():
    """A recognizer with two workers, and a run whose clips wait for the device."""
    backend = voiced_backend()
    with with_workers(backend) as recognizer, ThreadPoolExecutor(1) as thread:
        backend.running.clear()
        run = thread.submit(outcomes, recognizer, TALKS)
        wait_until(lambda: backend.stalled.is_set() and all(one.tasks for one in ready(recognizer)))
        yield recognizer, backend, run
        backend.running.set()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"speakers": "auto"},
        {"speakers": 2, "channels": "separate"},
        {"second_hearings": False, "language": "de", "track": 0},
        {
            "boost": ["bade", "Fi go"],
            "replace": {"deba": "two words"},
            "numbers": "digits",
            "redact": "numbers",
        },
    ],
    ids=str,
)
def test_arrays_give_the_same_transcripts(local, spread, from_workers, options):
    stereo = np.stack([TALKS[3][: len(TALKS[0])], TALKS[0]], 1)
    flawed = TALKS[1].copy()
    flawed[5000] = np.nan
    crossing = [*TALKS, stereo, stereo.T, flawed, (TALKS[2] * 32767).astype(">i2"), np.zeros(20 * RATE)]
    sources = [TALKS[0][:RATE], *crossing, stereo[:, 1], np.zeros(0, np.float32)]
    expected = outcomes(local, sources, **options)
    assert outcomes(spread, sources, **options) == expected
    assert len(from_workers) == len(crossing)
    assert expected[1][1].words and expected[9][1].warnings


@pytest.mark.parametrize("decoders", [0, 1])
def test_files_give_the_same_transcripts_and_errors(
    local, spread, from_workers, tmp_path, monkeypatch, decoders
):
    monkeypatch.chdir(tmp_path)
    for name in ("a.wav", "b.flac", "c.mp3", "d.ogg"):
        soundfile.write(name, TALKS[5], RATE)
    Path("cut.wav").write_bytes(Path("a.wav").read_bytes()[:600_000])
    Path("text.wav").write_text("not audio")
    crossing = ["a.wav", Path("b.flac"), "c.mp3", "d.ogg", "cut.wav", tachy.Excerpt("d.ogg", 3.0, 20.0)]
    crossing.append(ListedFile("a.wav", 0, len(TALKS[5]) / RATE - 0.3))
    monkeypatch.setattr(
        spread._pipeline, "decoders", DecoderPool(decoders, spread.scheduler.max_clip_samples)
    )
    spread._pipeline.decoders.start()
    wait_until(lambda: spread._pipeline.decoders.ready == bool(decoders), 60)
    with Path("a.wav").open("rb") as file:

        def sources():
            held = [f"/dev/fd/{file.fileno()}", io.BytesIO(Path("a.wav").read_bytes())]
            return ["text.wav", *crossing, "missing.wav", tachy.Excerpt("a.wav", 1, 2), *held]

        expected = outcomes(local, sources())
        assert outcomes(spread, sources()) == expected
    spread._pipeline.decoders.close()
    assert len(from_workers) == len(crossing)
    assert expected[0][0] is tachy.AudioError and expected[5][1].warnings


def test_a_recording_past_a_limit_is_refused_in_its_place(local, spread, from_workers):
    limits = tachy.AudioLimits(max_seconds=40)
    expected = outcomes(local, TALKS, limits=limits)
    assert outcomes(spread, TALKS, limits=limits) == expected
    assert [one[0] for one in expected].count(tachy.AudioTooLong) == 2 and len(from_workers) == 4
    results = spread.transcribe_many(TALKS, limits=limits)
    assert [next(results), next(results)] == [one[1] for one in expected[:2]]
    with pytest.raises(tachy.AudioTooLong):
        next(results)


def test_an_overflow_in_a_worker_is_the_usual_error(from_workers):
    class Overflowing(ToneBackend):
        def _hear(self, clip):
            return tachy.ModelError("Use fp32.") if clip.samples.max() > 0.6 else super()._hear(clip)

    sources = [TALKS[0], TALKS[1], TALKS[3]]
    with tone_recognizer(Overflowing()) as here, with_workers(Overflowing(), 1) as there:
        expected = outcomes(here, sources)
        assert outcomes(there, sources) == expected
    assert issubclass(expected[1][0], tachy.AudioError) and len(from_workers) == 2


def test_options_that_cannot_be_pickled_stay_here(local, spread, from_workers):
    class Limits(tachy.AudioLimits):
        pass

    assert outcomes(spread, TALKS, limits=Limits()) == outcomes(local, TALKS)
    assert not from_workers


def test_second_hearings_cross_too(from_workers):
    class Skipping(BeepBackend):
        """It loses the end of any clip without the noise of a second hearing."""

        def _hear(self, clip):
            noisy = np.count_nonzero(clip.samples) == len(clip.samples)
            return self._tokens(self._pitches(clip.samples if noisy else clip.samples[:RATE]))

    sources = [beeps(*[SENTENCE, SENTENCE, 0.3] * n) for n in (5, 6)]
    with tone_recognizer(Skipping()) as here, with_workers(Skipping(), 1) as there:
        expected = outcomes(here, sources)
        assert expected != outcomes(here, sources, second_hearings=False)
        assert outcomes(there, sources) == expected
    assert len(from_workers) == 2


def test_a_language_is_still_detected_only_when_it_is_read():
    text = "und das ist nicht gut"
    words = [tachy.Word(word, n, n + 1, 1.0, 0) for n, word in enumerate(text.split())]
    channel = tachy.Transcript(text, words, 5.0)
    transcript = detecting_language(combine_channels([channel], ()), ("en", "de"))
    copy = unpack_transcript(pack_transcript(transcript))
    assert "language" not in vars(copy) and "language" not in vars(copy.channels[0])
    assert copy == transcript and detects_language(copy)


def test_arrays_wait_for_room_and_one_that_never_fits_stays_here(local, from_workers, monkeypatch):
    monkeypatch.setattr(shared_audio, "ARRAY_BYTES", 3 << 20)
    monkeypatch.setattr(process, "IDLE_SECONDS", 0.001)
    with with_workers(voiced_backend(), 1) as recognizer:
        assert outcomes(recognizer, TALKS * 2) == outcomes(local, TALKS * 2)
    assert len(from_workers) == 2 * sum(talk.nbytes <= 3 << 20 for talk in TALKS) == 10


def test_the_device_reads_the_callers_array(from_workers):
    backend, talk = ToneBackend(), speak(40, pause_every=5)
    with with_workers(backend, 1) as recognizer:
        (transcript,) = recognizer.transcribe_many([talk.samples], second_hearings=False)
    assert transcript.text == talk.text and len(from_workers) == 1
    assert {np.shares_memory(clip.samples, talk.samples) for clip in backend.clips} == {True}


def test_a_large_mp3_is_handed_over_before_its_frames_are_counted(
    local, spread, from_workers, tmp_path, monkeypatch
):
    soundfile.write(path := tmp_path / "long.mp3", np.tile(TALKS[5], 2), RATE)
    monkeypatch.setattr(long_mp3, "MIN_BYTES", 1000)
    ((_, expected, *_),) = outcomes(local, [path])
    with path.open("rb") as file:
        guess = long_mp3.guessed_seconds(file, file.read(4096), path.stat().st_size)
    assert guess == pytest.approx(expected.duration, rel=0.2)
    monkeypatch.delattr(long_mp3, "LongMp3")
    assert next(spread.transcribe_many([path])).text == expected.text and len(from_workers) == 1


def test_a_killed_worker_loses_no_word_and_is_replaced(local, stalled, caplog):
    recognizer, backend, run = stalled
    killed = ready(recognizer)
    for worker in killed:
        worker.process.kill()
    wait_until(lambda: caplog.text.count("has ended with status -9") == 2)
    backend.running.set()
    assert run.result(60) == outcomes(local, TALKS)
    wait_until(lambda: len(set(ready(recognizer)) - set(killed)) == 2, 120)
    assert outcomes(recognizer, TALKS) == run.result()


def test_workers_ignore_ctrl_c(local, stalled, caplog):
    recognizer, backend, run = stalled
    workers = ready(recognizer)
    for worker in workers:
        worker.process.send_signal(signal.SIGINT)
    backend.running.set()
    assert run.result(60) == outcomes(local, TALKS)
    assert ready(recognizer) == workers and not caplog.text


def test_closing_the_recognizer_fails_the_run_and_ends_the_workers(stalled, caplog):
    recognizer, backend, run = stalled
    workers, closing = ready(recognizer), threading.Thread(target=recognizer.close)
    closing.start()
    assert "closed" in str(run.exception(60))
    backend.running.set()
    closing.join()
    assert all(has_ended(worker.process.pid) for worker in workers) and not caplog.text


def test_a_failed_device_ends_the_run(stalled):
    _, backend, run = stalled
    backend.error = RuntimeError("It fell off the bus")
    backend.running.set()
    assert isinstance(run.exception(60), tachy.DeviceError)


def test_closing_the_generator_stops_the_workers_jobs(monkeypatch):
    monkeypatch.setattr(read_ahead, "TURN_SECONDS", 60)  # So all have started by the first result.
    backend, talk = voiced_backend(), speak(200, pause_every=5).samples
    with with_workers(backend) as recognizer:
        backend.running.clear()
        results = recognizer.transcribe_many([np.zeros(0, np.float32), talk, talk])
        next(results)
        wait_until(lambda: backend.stalled.is_set() and any(one.tasks for one in ready(recognizer)))
        results.close()
        wait_until(lambda: not any(one.tasks for one in ready(recognizer)))
        backend.running.set()
        wait_until(lambda: not recognizer.scheduler.queued_samples)
        assert sum(row.samples for row in backend.rows) < len(talk)


def test_only_many_long_recordings_start_workers(monkeypatch):
    for module in (pipeline, worker_route):
        monkeypatch.setattr(module, "usable_cores", lambda: 4)
    monkeypatch.setattr(worker_route, "SECONDS_BEFORE_WORKERS", 10)
    on_cpu = ToneBackend()
    on_cpu.uses_host_cores = True
    with tone_recognizer(on_cpu) as recognizer:
        assert len(outcomes(recognizer, TALKS)) == 6 and not recognizer._workers.pool
    with tone_recognizer() as recognizer:
        for future in [recognizer.submit(talk) for talk in TALKS]:
            future.result(60)
        outcomes(recognizer, [TALKS[5]])
        outcomes(recognizer, [TALKS[0][:RATE].astype(float)] * 20)
        assert not recognizer._workers.pool
        outcomes(recognizer, TALKS)
        workers = wait_until(lambda: len(found := recognizer._workers.pool.workers.copy()) == 2 and found)
    assert all(has_ended(worker.process.pid) for worker in workers)


def test_workers_end_with_a_parent_that_is_killed(tmp_path):
    (script := tmp_path / "unguarded.py").write_text(
        "import os\n"
        "from test_recording_workers import ready, voiced_backend, with_workers\n"
        "with with_workers(voiced_backend()) as recognizer:\n"
        "    print(*[worker.process.pid for worker in ready(recognizer)], flush=True)\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    path = os.pathsep.join([str(TESTS), str(TESTS / "pipeline"), *sys.path])
    done = subprocess.run(
        [sys.executable, script], env=os.environ | {"PYTHONPATH": path}, capture_output=True, timeout=120
    )
    pids = list(map(int, done.stdout.split()))
    assert (len(pids), done.stderr) == (2, b"")
    wait_until(lambda: all(map(has_ended, pids)))
