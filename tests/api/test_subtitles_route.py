"""`POST /subtitles`, which the page calls."""

import json
import random
import threading
import time
import tracemalloc

import pytest

from support.servers import running, wait_until
from tachy import Transcript, Word, to_srt, to_vtt
from tachy.api import subtitles
from tachy.text import word_table

pytestmark = pytest.mark.timeout(60)


def words(count, **more):
    return [{"word": "word.", "start": number, "end": number + 0.5} | more for number in range(count)]


def test_speakers_get_their_names(server):
    body = {"format": "vtt", "words": words(1, speaker=1), "names": {"1": "Bo"}}
    assert server.http.post("/subtitles", json=body).text.endswith("<v Bo>word.\n\n")


def test_a_body_on_disk_gives_every_cue(server):
    body = {"format": "srt", "words": words(3000, note="x" * 800)}
    assert server.http.post("/subtitles", json=body).text.count("word.") == 3000


@pytest.mark.parametrize(("format", "write"), [("srt", to_srt), ("vtt", to_vtt)])
def test_many_words_get_the_cues_of_a_whole_transcript(server, monkeypatch, format, write):
    monkeypatch.setattr(word_table, "PART_CHARACTERS", 400)
    chance, said, now, speaker = random.Random(0), [], 0.0, 0
    for _ in range(2000):
        text = chance.choice(["the", "of", "a", "river", "walked", "slowly,", "Dr.", "Lee", "home."])
        said.append(Word(text, now, now + 0.25, 1.0, speaker=speaker))
        now += chance.choices([0.25, 1, 3], [30, 2, 1])[0]
        speaker ^= chance.random() < 0.03
    sent = [{"word": w.word, "start": w.start, "end": w.end, "speaker": w.speaker} for w in said]
    reply = server.http.post("/subtitles", json={"format": format, "words": sent})
    assert reply.text == write(Transcript("", said, said[-1].end + 1))


def test_the_words_take_little_memory_beside_their_json():
    body = json.dumps({"format": "srt", "words": words(20_000, word="word")}).encode()
    subtitles._subtitles(json.dumps({"format": "srt", "words": words(3)}).encode(), lambda: None)
    tracemalloc.start()
    try:
        assert subtitles._subtitles(body, lambda: None).count(b"word") == 20_000
        assert tracemalloc.get_traced_memory()[1] < 3 * len(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "body",
    [
        {"format": "srt", "words": [[], "word", 0]},
        {"format": "srt", "words": words(1, start=-1)},
        {"format": "srt", "words": words(1), "more": words(1)},
    ],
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

    def endless(parts, format, names):
        begun.set()
        try:
            for _ in range(3000):
                yield "a cue"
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


@pytest.mark.parametrize("text", ["word", "word.", "x" * 200])
def test_the_work_comes_in_parts_whether_or_not_sentences_end(text):
    table = word_table.WordTable()
    for number in range(5000):
        table.add(text, number, number + 1, None)
    parts = list(table.parts())
    assert sum(len(part.words) for part in parts) == 5000
    assert max(len(part.text) for part in parts) <= 2 * word_table.PART_CHARACTERS + len(text)
