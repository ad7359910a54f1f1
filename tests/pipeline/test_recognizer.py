"""Order, errors, cancelling and closing."""

import io
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from queue import SimpleQueue

import numpy as np
import pytest
import soundfile

import tachy
from support.tones import CHECKPOINT, CONFIG, RATE, speak, tone_recognizer
from tachy.recordings.job import Phase
from tachy_engines.config import ConformerConfig, MelConfig


def wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="WAV")
    return file.getvalue()


def test_every_kind_of_source_gives_the_same_words(recognizer, tmp_path):
    speech, path = speak(3), tmp_path / "speech.wav"
    path.write_bytes(wav(speech.samples))
    samples = speech.samples
    sources = [path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), tachy.Excerpt(path)]
    sources += [samples.astype(float), (samples * 32768).astype(np.int16), np.repeat(samples, 2)[::2]]
    expected = recognizer.transcribe(samples)
    assert expected.text == speech.text
    assert [recognizer.transcribe(source) for source in sources] == [expected] * len(sources)


def test_many_come_back_in_order(recognizer):
    speeches = [speak([1, 8, 25, 3][index % 4], seed=index) for index in range(120)]
    sources = (wav(speech.samples) if index % 3 else speech.samples for index, speech in enumerate(speeches))
    assert [result.text for result in recognizer.transcribe_many(sources)] == [s.text for s in speeches]
    assert list(recognizer.transcribe_many([])) == []


@pytest.mark.parametrize("encode", [np.asarray, wav])
def test_an_endless_input_is_read_only_a_little_ahead(recognizer, encode):
    source, taken = encode(speak(5).samples), itertools.count()
    results = recognizer.transcribe_many(source for _ in taken)
    assert len(list(itertools.islice(results, 20))) == 20
    results.close()
    assert next(taken) < 200


def test_a_bad_recording_costs_only_itself(recognizer, tmp_path):
    speech = speak(2)
    sources = [speech.samples, b"not audio" * 100, tmp_path / "missing.wav", 7, speech.samples]
    results = list(recognizer.transcribe_many(sources, return_errors=True))
    assert [type(result) for result in results[1:4]] == [tachy.AudioError] * 3
    assert results[0].text == results[4].text == speech.text
    strict = recognizer.transcribe_many(sources)
    assert next(strict).text == speech.text
    with pytest.raises(tachy.AudioError):
        next(strict)


def test_an_input_that_raises_first_gets_what_it_gave(recognizer):
    def sources():
        yield from [speak(2).samples] * 3
        raise KeyError("mine")

    results = recognizer.transcribe_many(sources())
    assert len(list(itertools.islice(results, 3))) == 3
    with pytest.raises(KeyError, match="mine"):
        next(results)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_bad_sample_never_reaches_the_model(recognizer, backend, value):
    speech = speak(2)
    speech.samples[1001] = value
    transcript = recognizer.transcribe(speech.samples)
    assert transcript.text == speech.text and transcript.warnings
    assert np.abs(backend.clips[0].samples).max() < 1


def test_limits_hold_for_arrays_and_files(recognizer):
    samples = speak(3).samples
    for source in (samples, wav(samples)):
        with pytest.raises(tachy.AudioTooLong):
            recognizer.transcribe(source, limits=tachy.AudioLimits(max_seconds=2))


@pytest.mark.parametrize("one", ["talk.wav", b"RIFF", np.zeros(5)])
def test_one_recording_is_not_taken_for_many(recognizer, one):
    with pytest.raises(tachy.OptionError, match="Use transcribe"):
        recognizer.transcribe_many(one)


@pytest.mark.parametrize("wrong", [0, None])
def test_a_device_that_is_not_a_name_is_refused(wrong):
    with pytest.raises(tachy.OptionError, match="Use auto, cpu, cuda"):
        tachy.load("starter", wrong)


def test_an_unknown_way_with_channels_is_refused(recognizer):
    with pytest.raises(tachy.OptionError, match="mix or separate"):
        recognizer.submit(b"", channels="left")


def test_an_unknown_keyword_is_refused(recognizer):
    for call in (recognizer.transcribe, recognizer.transcribe_many, recognizer.submit):
        with pytest.raises(TypeError, match="langauge"):
            call([], langauge="de")
    for name in ("langauge", "channels", "limits"):
        with pytest.raises(TypeError, match=name):
            recognizer.stream(**{name: None})


def test_the_language_prompt_reaches_the_model(backend):
    encoder = ConformerConfig(
        MelConfig(80, True), 1, 8, 1, 8, 8, False, False, prompts={"de": 9, "auto": 101}
    )
    with tone_recognizer(backend, replace(CHECKPOINT, config=replace(CONFIG, encoder=encoder))) as recognizer:
        samples = speak(1).samples
        assert recognizer.transcribe(samples).language is None
        assert recognizer.transcribe(wav(samples), language="de-AT").language == "de"
    assert [clip.prompt for clip in backend.clips] == [101, 9]


def test_threads_share_a_recognizer(recognizer):
    speeches = [speak(1 + seed % 15, seed) for seed in range(60)]
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda speech: recognizer.transcribe(speech.samples).text, speeches))
    assert texts == [speech.text for speech in speeches]


def test_waiting_jobs_hold_no_thread(recognizer, backend):
    backend.running.clear()
    speech = speak(60)
    jobs = [recognizer.submit(speech.samples) for _ in range(40)]
    assert recognizer.submit(np.zeros(RATE)).result(10).text == ""
    assert recognizer.scheduler.queued_samples <= recognizer.scheduler.full_queue_samples + 40 * 10 * RATE
    backend.running.set()
    assert {job.result(30).text for job in jobs} == {speech.text}


def test_a_short_recording_passes_a_long_one(recognizer, backend):
    backend.running.clear()
    long = recognizer.submit(speak(100).samples)
    assert backend.stalled.wait(10)
    samples = speak(1).samples
    short = recognizer.submit(samples)
    recognizer.submit(np.zeros(RATE)).result(10)
    while short._job.load[0] < Phase.HEARING:
        wait([short], 0.01)
    backend.running.set()
    wait([long, short])
    assert [len(clip.samples) for clip in backend.clips].index(len(samples)) <= 2


def test_cancelling_stops_the_work(recognizer, backend):
    backend.running.clear()
    job = recognizer.submit(speak(300).samples)
    assert backend.stalled.wait(10)
    with recognizer._pipeline.long_work:  # So no piece is on its way to the queue.
        assert job.cancel() and wait([job], 10).done
    backend.running.set()
    speech = speak(30)
    assert recognizer.transcribe(speech.samples).text == speech.text
    assert len(backend.clips) <= 2 + 5


def test_no_piece_is_queued_after_the_one_during_which_a_job_ends(recognizer, backend, monkeypatch):
    backend.running.clear()
    submit, jobs, queued = recognizer.scheduler.submit, SimpleQueue(), []

    def submit_and_cancel(clip, priority):
        queued.append(submit(clip, priority))
        if len(queued) == 1:
            jobs.get(timeout=10).cancel()
        return queued[-1]

    monkeypatch.setattr(recognizer.scheduler, "submit", submit_and_cancel)
    jobs.put(job := recognizer.submit(speak(300).samples))
    assert wait([job], 10).done
    with recognizer._pipeline.long_work:
        assert len(queued) == 1


def test_a_failing_callback_fails_its_job_alone(recognizer):
    speech = speak(2)
    with pytest.raises(ZeroDivisionError):
        recognizer.submit(speech.samples, on_words=lambda words: 1 / 0).result(10)
    assert recognizer.submit(speech.samples).result(10).text == speech.text


def test_a_device_failure_ends_everything_with_its_cause(recognizer, backend):
    backend.error = RuntimeError("fell off the bus")
    stream, samples = recognizer.stream(), speak(30).samples
    for work in (
        lambda: recognizer.transcribe(samples),
        lambda: list(recognizer.transcribe_many([samples[:RATE], samples], return_errors=True)),
        lambda: next(stream),
        recognizer.stream,
    ):
        with pytest.raises(tachy.DeviceError, match="fell off the bus"):
            work()


def test_closing_fails_what_is_under_way_and_what_follows(recognizer, backend):
    backend.running.clear()
    job, stream = recognizer.submit(speak(300).samples), recognizer.stream()
    job.add_done_callback(lambda _: backend.running.set())
    later = recognizer.transcribe_many([wav(speak(1).samples)])
    recognizer.close()
    for work in (job.result, stream.poll, lambda: next(later), lambda: recognizer.transcribe(np.zeros(9))):
        with pytest.raises(tachy.TachyError, match="closed"):
            work()


def test_the_package_imports_lazily_and_has_all_it_lists():
    check = "import sys, tachy; assert 'numpy' not in sys.modules; [getattr(tachy, n) for n in tachy.__all__]"
    subprocess.run([sys.executable, "-c", check + "; assert 'torch' not in sys.modules"], check=True)
