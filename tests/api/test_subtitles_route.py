"""`POST /subtitles`, which the page calls."""

import json
import threading
import time

import pytest

from support.servers import running, wait_until
from tachy.api import subtitles

pytestmark = pytest.mark.timeout(60)


def words(count, **more):
    return [{"word": "word.", "start": number, "end": number + 0.5} | more for number in range(count)]


def test_speakers_get_their_names(server):
    body = {"format": "vtt", "words": words(1, speaker=1), "names": {"1": "Bo"}}
    assert server.http.post("/subtitles", json=body).text.endswith("<v Bo>word.\n\n")


def test_a_body_on_disk_gives_every_cue(server):
    body = {"format": "srt", "words": words(3000, note="x" * 800)}
    assert server.http.post("/subtitles", json=body).text.count("word.") == 3000


@pytest.mark.parametrize(
    "body", [{"format": "srt", "words": [[], "word", 0]}, {"format": "srt", "words": words(1, start=-1)}]
)
def test_other_values_than_timed_words_are_a_400(server, body):
    assert server.http.post("/subtitles", json=body).status_code == 400


def test_too_many_words_or_values_are_a_413_that_names_the_limit(server, monkeypatch):
    reply = server.http.post("/subtitles", json={"format": "srt", "words": [{}] * 300_000})
    assert (reply.status_code, "100,000 words" in reply.text) == (413, True)
    monkeypatch.setattr(subtitles, "MAX_WORDS", 10)
    assert server.http.post("/subtitles", json={"format": "srt", "words": words(11)}).status_code == 413


def test_the_work_stops_when_its_client_leaves(monkeypatch):
    begun, stopped = threading.Event(), threading.Event()

    def endless(transcript, format, names, on_progress):
        begun.set()
        try:
            for _ in range(3000):
                on_progress()
                time.sleep(0.01)
        finally:
            stopped.set()

    monkeypatch.setattr(subtitles, "subtitles", endless)
    body = json.dumps({"format": "srt", "words": words(3)}).encode()
    with running() as server:
        with server.begin_post("/subtitles", len(body)) as client:
            client.sendall(body)
            assert begun.wait(20)
        assert stopped.wait(20)
        wait_until(lambda: server.metric("tachy_requests_total", status="499") == 1)
