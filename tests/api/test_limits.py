"""Limits, priorities, clients that leave, and the figures that show them."""

import asyncio
import gc
import json
import socket as sockets
import struct
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise, product

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from support.recordings import plain
from support.servers import TRANSCRIPTIONS, answer, running, wait_until
from support.sockets import (
    COMPLETED,
    LISTEN,
    REALTIME,
    base64_of,
    command,
    final_text,
    read_to_close,
    realtime_event,
)
from support.tones import PLAIN_SENTENCE, RATE, SENTENCE, WORDS, beeps, pcm16
from tachy.api.uploads import MEMORY_BYTES, Upload

IDLE_SECONDS = 2
"""For a limit that a test must not reach by chance: far longer than a busy machine keeps a thread waiting."""


@pytest.fixture
def pool():
    with ThreadPoolExecutor(16) as pool:
        yield pool


def stall(server, pool, wav):
    """Hold the device inside a batch. Returns that batch's request."""
    server.backend.running.clear()
    first = pool.submit(server.post, wav)
    assert server.backend.stalled.wait(20)
    return first


def queued_seconds(server):
    return server.service.recognizer.scheduler.queued_samples / RATE


def vanish(connection):
    connection.setsockopt(sockets.SOL_SOCKET, sockets.SO_LINGER, struct.pack("ii", 1, 0))
    connection.shutdown(sockets.SHUT_RDWR)
    connection.close()


def test_an_upload_past_the_size_is_a_413_whether_declared_or_not(wav):
    with running(max_upload_mb=0.1) as server:
        for path, kind in ((TRANSCRIPTIONS, "multipart/form-data; boundary=b"), ("/v1/listen", "audio/wav")):
            with server.begin_post(path, 10**9, f"Content-Type: {kind}") as connection:
                assert connection.recv(12) == b"HTTP/1.1 413"
        assert server.http.post("/v1/listen", content=iter([wav] * 5)).status_code == 413
        assert "--max-upload-mb" in server.post(wav * 5).json()["error"]["message"]
        assert server.post(wav).json()["text"] == SENTENCE


def test_a_compressed_body_is_a_415(server, wav):
    assert server.post(wav, headers={"content-encoding": "gzip"}).status_code == 415


def test_audio_past_the_length_is_a_413_before_any_is_transcribed():
    with running(max_audio_seconds=10) as server:
        reply = server.post(plain(np.full(600 * RATE, 0.1, np.float32), container="FLAC"))
        assert (reply.status_code, reply.json()["error"]["code"]) == (413, "audio_too_long")
        assert not server.backend.batches


@pytest.mark.parametrize(
    ("setting", "code"), [("max_requests", "too_many_requests"), ("max_queued_seconds", "queue_full")]
)
def test_a_full_server_refuses_at_once_and_serves_what_it_accepted(pool, wav, setting, code):
    with running(**{setting: 3 if setting == "max_requests" else 2}) as server:
        accepted = [stall(server, pool, wav), *(pool.submit(server.post, wav) for _ in range(2))]
        wait_until(lambda: queued_seconds(server) > 2)
        reply = server.post(wav)
        assert (reply.status_code, reply.headers["retry-after"], reply.json()["error"]["code"]) == (
            429,
            "1",
            code,
        )
        assert server.http.post("/v1/listen", content=wav).json()["err_code"] == "TOO_MANY_REQUESTS"
        assert server.http.get("/health").status_code == 200
        server.backend.running.set()
        assert [request.result().json()["text"] for request in accepted] == [SENTENCE] * 3
        assert server.post(wav).status_code == 200


def test_concurrent_requests_share_batches_and_get_their_own_words(pool, wav):
    texts = [f"{a} {b}" for a, b in pairwise(WORDS)]
    with running() as server:
        stall(server, pool, wav)
        requests = [pool.submit(server.post, plain(beeps(text))) for text in texts]
        bad = pool.submit(server.post, b"not audio")
        wait_until(lambda: queued_seconds(server) > 0.64 * len(texts) - 0.1)
        server.backend.running.set()
        assert [request.result().json()["text"] for request in requests] == texts
        assert bad.result().status_code == 400
        assert [len(batch) for batch in server.backend.batches] == [1, len(texts)]


def test_live_audio_goes_first_then_short_requests_then_a_long_upload(pool, wav):
    with running() as server, server.socket(LISTEN) as socket:
        stall(server, pool, wav)
        long = pool.submit(server.post, plain(beeps(*[SENTENCE, 0.32] * 200)))
        wait_until(lambda: queued_seconds(server) > 4)
        scheduler, lengths = server.service.recognizer.scheduler, []
        submit = scheduler.submit
        scheduler.submit = lambda clip, *rest: (
            submit(clip, *rest),
            lengths.append(len(clip.samples) / RATE),
        )[0]
        short = pool.submit(server.post, plain(beeps("Alpha golf")))
        wait_until(lambda: 0.64 in lengths)
        socket.send(pcm16(beeps("Echo")))
        command(socket, "CloseStream")
        wait_until(lambda: 0.32 in lengths)
        server.backend.running.set()
        assert final_text(read_to_close(socket)[0]) == "echo"
        assert (short.result().json()["text"], len(long.result().json()["text"].split())) == (
            "Alpha golf",
            800,
        )
        assert [row.samples / RATE for row in server.backend.rows[1:3]] == [0.32, 0.64]


@pytest.mark.parametrize("repeats", [1, 100])
def test_a_client_that_leaves_cancels_its_work(pool, wav, repeats):
    audio = plain(beeps(*[SENTENCE, 0.32] * repeats))
    with running() as server:
        first = stall(server, pool, wav)
        connection = server.begin_post("/v1/listen", len(audio))
        connection.sendall(audio)
        wait_until(lambda: queued_seconds(server))
        vanish(connection)
        wait_until(lambda: server.metric("tachy_requests_total", status="499") == 1)
        server.backend.running.set()
        assert first.result().status_code == server.post(wav).status_code == 200
        assert len(server.backend.rows) == 2


def test_an_upload_that_stalls_or_breaks_off_frees_its_place(wav):
    with running(idle_seconds=0.2, max_requests=1) as server:
        with server.begin_post("/v1/listen", len(wav)) as connection:
            connection.sendall(wav[:100])
            assert connection.recv(12) == b"HTTP/1.1 408"
        wait_until(lambda: not server.service.requests.used)
        server.service.settings = server.service.settings.model_copy(update={"idle_seconds": 60})
        connection = server.begin_post("/v1/listen", len(wav))
        wait_until(lambda: server.service.requests.used)
        vanish(connection)
        wait_until(lambda: not server.service.requests.used)
        assert server.post(wav).status_code == 200


@pytest.mark.parametrize("cached", [False, True])
def test_a_full_server_refuses_a_stream_and_a_vanished_one_frees_its_place(cached):
    with (
        running(cached=cached, max_streams=2) as server,
        server.socket(REALTIME),
        server.socket(LISTEN) as socket,
    ):
        socket.send(pcm16(beeps(SENTENCE)))
        for path in (LISTEN, REALTIME):
            with pytest.raises(InvalidStatus) as caught:
                server.socket(path)
            response = caught.value.response
            assert (response.status_code, response.headers["retry-after"]) == (429, "1")
            assert b"--max-streams" in response.body
        assert server.metric("tachy_open_streams") == 2
        vanish(socket.socket)
        wait_until(lambda: server.service.recognizer.open_streams == 1)
        with pytest.raises(InvalidStatus):
            server.socket(LISTEN + "&channels=2&multichannel=true")
        with server.socket(LISTEN):
            pass


def test_each_channel_of_a_socket_counts_as_an_open_stream():
    with running() as server, server.socket(LISTEN + "&channels=3&multichannel=true"):
        assert server.metric("tachy_open_streams") == 3


def test_an_idle_stream_gets_its_last_words_and_is_closed():
    with running(idle_seconds=IDLE_SECONDS) as server:
        with server.socket(LISTEN) as socket:
            for _ in range(15 * IDLE_SECONDS):
                command(socket, "KeepAlive")
                time.sleep(0.1)
            socket.send(pcm16(beeps(SENTENCE)))
            messages, close = read_to_close(socket)
        assert (final_text(messages), close.code, close.reason[:8]) == (PLAIN_SENTENCE, 1011, "NET-0001")
        with server.socket(REALTIME + "&model=gpt-live-transcribe") as socket:
            command(socket, "input_audio_buffer.append", audio=base64_of(pcm16(beeps("golf", rate=24_000))))
            events, close = read_to_close(socket, realtime_event)
        assert (events[-1].type, events[-1].transcript, close.code) == (COMPLETED, "golf", 1001)
        assert server.service.recognizer.open_streams == 0


@pytest.mark.parametrize("cached", [False, True])
def test_a_client_that_sends_too_fast_is_slowed_and_is_not_idle(pool, cached):
    message = pcm16(beeps(SENTENCE))

    def send_all(socket):
        for _ in range(25):
            socket.send(message)
        command(socket, "CloseStream")

    with running(cached=cached, idle_seconds=IDLE_SECONDS) as server, server.socket(LISTEN) as socket:
        server.backend.running.clear()
        sending = pool.submit(send_all, socket)
        wait_until(lambda: server.metric("tachy_audio_seconds_total", mode="live") >= 4)
        time.sleep(1.25 * IDLE_SECONDS)
        assert 4 <= server.metric("tachy_audio_seconds_total", mode="live") <= 8
        server.backend.running.set()
        messages, close = read_to_close(socket)
        sending.result()
    assert (final_text(messages), close.code) == (" ".join([PLAIN_SENTENCE] * 25), 1000)


def test_a_client_that_never_reads_is_dropped(pool):
    event = json.dumps({"type": "unknown", "event_id": "x" * 2**19})

    def send_all(socket):
        for _ in range(128):
            socket.send(event)

    with (
        running(idle_seconds=IDLE_SECONDS) as server,
        server.socket(REALTIME, max_queue=1, max_size=None) as socket,
    ):
        pool.submit(send_all, socket)
        wait_until(lambda: server.metric("tachy_requests_total", route="/v1/realtime") == 1)
        assert server.service.recognizer.open_streams == 0
        wait_until(lambda: server.metric("tachy_dropped_connections_total", reason="not_reading") == 1)


def test_metrics_count_what_was_served(wav):
    with running() as server:
        server.post(wav)
        server.post(b"not audio")
        with server.socket(LISTEN) as socket:
            socket.send(pcm16(beeps("golf")))
            command(socket, "CloseStream")
            read_to_close(socket)
        wait_until(lambda: server.metric("tachy_requests_total") == 3)
        expected = [
            ("tachy_requests_total", {"route": TRANSCRIPTIONS, "status": "400"}, 1),
            ("tachy_audio_seconds_total", {"mode": "file"}, 1.28),
            ("tachy_audio_seconds_total", {"mode": "live"}, 0.32),
            ("tachy_request_latency_seconds_count", {}, 1),
            ("tachy_queue_wait_seconds_count", {}, 2),
            ("tachy_batch_fill_ratio_sum", {}, 1.6 / 32),
            ("tachy_batch_rows_sum", {}, 2),
            ("tachy_gpu_memory_bytes", {}, 123_456),
            ("tachy_ready", {}, 1),
            ("tachy_open_streams", {}, 0),
            ("tachy_open_requests", {}, 0),
        ]
        for name, labels, value in expected:
            assert server.metric(name, **labels) == pytest.approx(value), name


def test_no_upload_is_left_to_the_garbage_collector():
    """The server collects rarely, so a cycle that held one upload would hold hundreds."""
    good, bad = plain(beeps(SENTENCE, rate=192_000), 192_000), b"not audio " * 50_000
    part = b'--b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    requests = [("/v1/listen", audio) for audio in (good, bad)] + [
        (TRANSCRIPTIONS, part % (b"file", audio) + part % (b"stream", stream) + b"--b--")
        for audio in (good, bad)
        for stream in (b"true", b"false", b"wrong")
    ]

    def send_all():
        for (path, body), how in product(requests, ("stays", "leaves", "breaks off")):
            with server.begin_post(
                path, len(body), "Content-Type: multipart/form-data; boundary=b"
            ) as client:
                client.sendall(body[:-1] if how == "breaks off" else body)
                assert how != "stays" or client.recv(12).startswith(b"HTTP/1.1")

    def most_held():
        return tracemalloc.take_snapshot().statistics("lineno")[0].size

    with running() as server:
        send_all()
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(3):
                send_all()
            wait_until(lambda: server.metric("tachy_requests_total") == 4 * 3 * len(requests))
            wait_until(lambda: most_held() < 2 * len(bad), seconds=5)
        finally:
            tracemalloc.stop()
            gc.enable()


def test_the_server_answers_while_a_streams_phrases_are_compiled(pool):
    begun, go_on = threading.Event(), threading.Event()

    def listen():
        with server.socket(LISTEN + "&keyterm=kilo") as socket:
            socket.send(pcm16(beeps("golf")))
            command(socket, "CloseStream")
            return final_text(read_to_close(socket)[0])

    with running() as server:
        booster = server.service.recognizer._pipeline.booster
        compile_phrases = booster.compile
        booster.compile = lambda *asked: (begun.set(), go_on.wait(20), compile_phrases(*asked))[-1]
        heard = pool.submit(listen)
        assert begun.wait(20)
        try:
            assert server.http.get("/health", timeout=10).status_code == 200
        finally:
            go_on.set()
        assert heard.result() == "golf"


def test_an_upload_below_the_least_rate_is_a_408_and_a_slow_one_above_it_is_served(wav):
    with (
        running(idle_seconds=1, min_upload_rate=1000) as server,
        server.begin_post("/v1/listen", len(wav)) as slow,
        server.begin_post("/v1/listen", len(wav)) as too_slow,
    ):
        too_slow.sendall(wav[:20_000])  # A fast start buys no more than the idle time.
        for start in range(0, 15_000, 500):
            slow.sendall(wav[start : start + 500])
            with suppress(ConnectionError):
                too_slow.sendall(b"\0")
            time.sleep(0.05)
        slow.sendall(wav[15_000:])
        assert answer(slow)[0] == 200
        assert server.metric("tachy_requests_total", status="408") == 1


def test_an_upload_in_tiny_pieces_takes_no_more_memory_than_one_in_large_ones():
    async def most_held():
        with closing(Upload(2**30)) as upload:
            tracemalloc.start()
            for _ in range(40_000):
                upload.add(memoryview(b"ab")[:1])
                await upload.spill()
            return tracemalloc.get_traced_memory()[1]

    try:
        assert asyncio.run(most_held()) < 2 * MEMORY_BYTES
    finally:
        tracemalloc.stop()
