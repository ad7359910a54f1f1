"""The language on each route, for a model that takes no prompt but whose languages are known."""

import json

import pytest

from support.recordings import plain
from support.servers import running
from support.tones import SENTENCE, beeps
from tachy.text import languages, transcript

LONG, SHORT = plain(beeps(SENTENCE, 0.3)), plain(beeps("Alpha", 0.3))
LACK = "The model does not know the language 'ja'. It has en."


@pytest.fixture(scope="module")
def english():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(languages, "_codes_of", lambda checkpoint: ("en",))
        with running() as server:
            yield server


@pytest.mark.parametrize(
    ("audio", "asked", "reported"),
    [
        (LONG, "", "en"),
        (SHORT, "", "unknown"),
        (SHORT, "en-GB", "en"),
        (LONG, "ja", "en"),
        (SHORT, "ja", "unknown"),
    ],
    ids=range(5),
)
def test_verbose_json_reports_it(english, audio, asked, reported):
    body = english.post(audio, response_format="verbose_json", language=asked).json()
    assert (body["language"], body.get("warnings", [])) == (reported, [LACK] * (asked == "ja"))


@pytest.mark.parametrize(("audio", "reported"), [(LONG, "en"), (SHORT, "unknown")], ids=range(2))
def test_deepgram_reports_it_when_asked(english, audio, reported):
    body = english.http.post("/v1/listen?detect_language=true", content=audio).json()
    assert body["results"]["channels"][0]["detected_language"] == reported
    assert "warnings" not in body["metadata"]


def test_other_answers_detect_nothing(english, monkeypatch):
    monkeypatch.delattr(transcript, "detect_language")
    assert english.post(LONG).json() == {"text": SENTENCE}
    assert SENTENCE in english.post(LONG, response_format="srt").text
    assert english.http.post("/v1/listen", content=LONG).is_success


def test_a_language_that_the_model_lacks_is_warned_on_deepgrams_routes_and_both_sockets(english):
    assert LACK in english.http.post("/v1/listen?language=ja", content=LONG).text
    with english.socket("/v1/listen?language=ja&encoding=linear16&sample_rate=16000") as socket:
        socket.send(json.dumps({"type": "CloseStream"}))
        assert LACK in list(socket)[-1]
    with english.socket("/v1/realtime?intent=transcription") as socket:
        socket.recv(20)
        session = {"type": "transcription", "audio": {"input": {"transcription": {"language": "ja"}}}}
        socket.send(json.dumps({"type": "session.update", "session": session}))
        assert LACK in socket.recv(20)
