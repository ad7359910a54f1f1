"""What a socket's messages may hold, and how fast they are taken."""

import gc
import json
import time
import tracemalloc

import pytest
from websockets.exceptions import ConnectionClosed

from support.servers import running, wait_until
from support.sockets import (
    COMPLETED,
    LISTEN,
    REALTIME,
    base64_of,
    command,
    final_text,
    pieces,
    read_to_close,
    read_until,
    realtime_event,
)
from support.tones import PLAIN_SENTENCE, SENTENCE, beeps, pcm16
from tachy.api import live_channel, session
from tachy.api.json_input import MAX_JSON_CHARACTERS, json_object, size_beside_audio
from tachy.api.refusals import Refusal
from tachy.server import socket_protocol

pytestmark = pytest.mark.timeout(60)

LONG = "A" * (MAX_JSON_CHARACTERS + 1)


@pytest.mark.parametrize(
    "text",
    [
        "[" + "{}," * 30_000 + "{}]",
        "[" + ",".join(["[" * 150 + "]" * 150] * 200) + "]",
        f'{{"prompt": "{LONG}"}}',
        f'{{"audio": "{LONG}", "more": [{"0," * 30_000}0]}}',
        f'{{"audio": "{LONG}\\ud83d\\ude00"}}',
    ],
    ids=["objects", "nested", "string", "beside audio", "wide audio"],
)
def test_json_that_would_take_much_memory_is_refused_unparsed(text):
    with pytest.raises(Refusal, match="1 MB of JSON"):
        json_object(text, size_beside_audio(text))


def test_a_session_goes_on_after_such_a_message_and_takes_long_audio_however_it_is_escaped(server):
    audio = base64_of(pcm16(beeps(SENTENCE, 20.0, rate=24_000)))
    escaped = audio.replace("/", "\\/").replace("+", "\\u002B")
    assert len(audio) > MAX_JSON_CHARACTERS
    with server.socket(REALTIME + "&model=gpt-live-transcribe") as socket:
        socket.send(json.dumps([{}] * 30_000))
        socket.send(f'{{"audio" : "{escaped}", "type": "input_audio_buffer.append"}}')
        command(socket, "input_audio_buffer.commit")
        events = read_until(socket, lambda event: event.type == COMPLETED, realtime_event)
    assert (events[1].error.code, events[-1].transcript) == ("message_too_large", SENTENCE)


@pytest.mark.parametrize(
    ("data", "code"), [(f"{LONG}\u00e9".encode(), 1009), (b"\xff", 1007)], ids=["wide", "bad"]
)
def test_long_text_must_be_ascii_and_any_text_utf8(server, data, code):
    with server.socket(REALTIME) as socket:
        socket.recv()
        socket.send(data, text=True)
        assert read_to_close(socket)[1].code == code


def test_fragments_are_joined_and_pings_answered(server):
    with server.socket(LISTEN) as socket:
        socket.send([b"", *pieces(pcm16(beeps(SENTENCE)), 4001)])
        assert socket.ping().wait(20)
        socket.send(['{"type": ', "", '"CloseStream"}'])
        assert final_text(read_to_close(socket)[0]) == PLAIN_SENTENCE


def test_a_flood_of_empty_fragments_is_read_no_faster_than_their_price_allows(server):
    count = 2 * socket_protocol.SLICE_BYTES // 6
    with server.socket(LISTEN) as socket:
        began = time.monotonic()
        socket.socket.sendall(b"\x02\x80\0\0\0\0" + b"\x00\x80\0\0\0\0" * count + b"\x80\x80\0\0\0\0")
        read_to_close(socket)
    assert time.monotonic() - began > count / 2 * socket_protocol.FRAGMENT


@pytest.mark.parametrize(
    ("path", "kind", "answer"),
    [(LISTEN, "Finalize", "Results"), (REALTIME, "input_audio_buffer.commit", COMPLETED)],
)
def test_flushes_past_the_allowance_are_slowed_and_each_is_answered(server, monkeypatch, path, kind, answer):
    monkeypatch.setattr(session, "BURST_SECONDS", 0.1)
    with server.socket(path, max_queue=None) as socket:
        began, answers = time.monotonic(), 0
        for _ in range(31):
            command(socket, kind)
        while answers < 31:
            answers += json.loads(socket.recv(20))["type"] == answer
    assert time.monotonic() - began > 29 * session.FLUSH - 0.1


def test_flushes_do_not_pile_up_while_the_model_is_behind():
    sample = pcm16(beeps("golf"))[:3200]
    with running(idle_seconds=1) as server, server.socket(LISTEN) as socket:
        server.backend.running.clear()
        for _ in range(30):
            socket.send(sample)
            command(socket, "Finalize")
        command(socket, "CloseStream")
        taken = pytest.approx((live_channel.MAX_UNANSWERED_FLUSHES + 1) / 10)
        wait_until(lambda: server.metric("tachy_audio_seconds_total", mode="live") == taken)
        server.backend.running.set()
        messages, close = read_to_close(socket)
    assert (sum(getattr(one, "from_finalize", 0) for one in messages), close.code) == (30, 1000)


def test_a_message_that_never_ends_counts_as_silence():
    with running(idle_seconds=0.5) as server, server.socket(LISTEN) as socket:
        socket.socket.sendall(b"\x02\x80\0\0\0\0")
        with pytest.raises(ConnectionClosed, match="NET-0001"):
            while socket.recv(20):
                pass


@pytest.mark.parametrize("path", [LISTEN, REALTIME])
def test_a_long_message_is_freed_when_its_client_leaves_in_the_middle_of_it(path):
    audio = pcm16(beeps(*[SENTENCE, 0.64] * 20, rate=16_000 if path == LISTEN else 24_000))
    event = json.dumps({"type": "input_audio_buffer.append", "audio": base64_of(audio)})
    with running() as server:
        gc.disable()
        tracemalloc.start()
        try:
            with server.socket(path) as socket:
                socket.send(audio if path == LISTEN else event)
            wait_until(lambda: server.metric("tachy_requests_total") == 1)
            wait_until(lambda: max(one.size for one in tracemalloc.take_snapshot().traces) < len(audio), 5)
        finally:
            tracemalloc.stop()
            gc.enable()


def test_an_open_socket_does_not_keep_its_last_message():
    size = 4_000_000
    with running() as server, server.socket(REALTIME) as socket:
        tracemalloc.start()
        try:
            socket.send("x" * size)
            read_until(socket, lambda event: event.type == "error", realtime_event)
            wait_until(lambda: max(one.size for one in tracemalloc.take_snapshot().traces) < size, 5)
        finally:
            tracemalloc.stop()
