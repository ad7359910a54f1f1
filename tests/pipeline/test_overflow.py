"""A clip on which the model's numbers overflow fails alone, with its advice, on every way in."""

import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import tachy
from support.recordings import plain
from support.servers import running
from support.tones import SENTENCE, BeepBackend, beeps
from tachy.batch.inputs import list_inputs
from tachy.batch.runner import run_batch
from tachy.batch.transcribers import live_streams, whole_files
from tachy.pipeline.request import RequestOptions

ADVICE = "The model's numbers overflowed on this audio. Use --precision fp32."
GOOD, BAD = beeps(SENTENCE), beeps("golf")


class OverflowingBackend(BeepBackend):
    """As the GPU's back end reports it: an error in the place of one row's tokens."""

    def _tokens(self, pitches, *more):
        return tachy.ModelError(ADVICE) if 6 in pitches else super()._tokens(pitches, *more)


@pytest.fixture
def backend():
    return OverflowingBackend()


@pytest.mark.parametrize("bad", [BAD, plain(BAD), np.concatenate([*[GOOD] * 20, BAD, *[GOOD] * 20])], ids=len)
def test_in_python(recognizer, bad):
    first, error, last = recognizer.transcribe_many([GOOD, bad, GOOD], return_errors=True)
    assert first.text == last.text == SENTENCE
    assert isinstance(error, tachy.AudioError) and str(error) == ADVICE
    for call in (recognizer.transcribe, lambda audio: recognizer.submit(audio).result(30)):
        with pytest.raises(tachy.ModelError, match="fp32"):
            call(bad)


@pytest.mark.parametrize(
    ("transcriber", "cached"), [(whole_files, False), (live_streams, False), (live_streams, True)]
)
def test_in_a_batch_run(tmp_path, transcriber, cached):
    for name, samples in (("a", GOOD), ("b", BAD), ("c", GOOD)):
        (tmp_path / f"{name}.wav").write_bytes(plain(samples))
    outcomes = []
    with OverflowingBackend(cached).recognizer() as recognizer:
        summary = run_batch(
            list_inputs([str(tmp_path)]),
            partial(transcriber, recognizer, RequestOptions()),
            lambda _, outcome: outcomes.append(getattr(outcome, "text", outcome)),
        )
    assert outcomes == [SENTENCE, ADVICE, SENTENCE] and summary[:2] == (2, 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
def test_in_an_actor_of_a_ray_run(recognizer):
    from tachy.cluster.actor import BatchActor

    actor = BatchActor(SimpleNamespace(open=lambda: recognizer), RequestOptions())
    (answer,) = actor({"number": [0], "share": [pickle.dumps([plain(BAD), plain(GOOD)])]})["answer"]
    error, transcript = pickle.loads(answer).results
    assert (str(error), transcript.text) == (ADVICE, SENTENCE)


def test_over_http(backend):
    with running(backend.recognizer) as server:
        openai, deepgram = server.post(plain(BAD)), server.http.post("/v1/listen", content=plain(BAD))
        assert (openai.status_code, openai.json()["error"]["message"]) == (422, ADVICE)
        assert (deepgram.status_code, deepgram.json()["err_msg"]) == (422, ADVICE)
        assert server.post(plain(GOOD)).json()["text"] == SENTENCE
