"""What a client can take before its key is checked: heads, pipelined requests and connections."""

import gc
import json
import random
import re
import socket
import time
import tracemalloc
from contextlib import ExitStack

import pytest

from support.servers import answer, running, wait_for_close, wait_until
from support.sockets import LISTEN, command, read_to_close
from support.tones import PLAIN_SENTENCE, SENTENCE
from tachy.server import connections
from tachy.server.request_head import MAX_HEADER_BYTES, MAX_HEADERS, MAX_TARGET_BYTES

pytestmark = pytest.mark.timeout(60)

START = b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n"
HEALTH = START + b"\r\n"
CHUNKED = b"POST /v1/listen HTTP/1.1\r\nHost: 127.0.0.1\r\nTransfer-Encoding: chunked\r\n\r\n"
HANDSHAKE = (
    b"GET /v1/listen?tag=%b HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer %b\r\n"
    b"Connection: Upgrade\r\n"
    b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def dropped(server, reason):
    return server.service.metrics.registry.get_sample_value(
        "tachy_dropped_connections_total", {"reason": reason}
    )


def open_count(server):
    return len(server.server.server_state.connections)


@pytest.mark.parametrize(
    ("head", "status", "limit"),
    [
        (START + b"a: " + b"b" * MAX_HEADER_BYTES, 431, "64 KB"),
        (START + b"a: b\r\n" * MAX_HEADERS + b"\r\n", 431, "128 lines"),
        (b"GET /health?" + b"a" * MAX_TARGET_BYTES, 414, "512 KB"),
        (b"GET /health?" + b"a=b&" * 9000 + b" HTTP/1.1\r\n\r\n", 414, "8,192 fields"),
        (b"\r\n" * 10, 400, "not an HTTP request"),
        (b"\x16\x03\x01\x02\x00", 400, "no TLS"),
    ],
    ids=["header", "headers", "url", "fields", "blank lines", "tls"],
)
def test_a_head_past_a_limit_is_refused_at_once_and_the_limit_is_named(server, head, status, limit):
    with server.connect() as client:
        client.sendall(head)
        got, body = answer(client)
    assert got == status
    assert limit in json.loads(body)["error"]["message"]


def test_a_head_at_the_limits_is_served(server):
    target = b"GET /health?" + b"a" * (MAX_TARGET_BYTES - 30) + b" HTTP/1.1\r\n"
    with server.connect() as client:
        client.sendall(target + (b"a: " + b"b" * 500 + b"\r\n") * (MAX_HEADERS - 1) + b"\r\n")
        assert answer(client)[0] == 200


@pytest.mark.parametrize("start", [START + b"a: ", CHUNKED + b"0\r\na: ", CHUNKED + b"1;"])
def test_endless_headers_trailers_and_extensions_are_not_read(server, start):
    with server.connect() as client, pytest.raises(ConnectionError):
        client.sendall(start)
        for _ in range(32):
            client.sendall(b"x" * 2**20)


def test_a_head_has_the_idle_time_however_it_trickles_and_a_kept_connection_has_more():
    with (
        running(idle_seconds=0.5) as server,
        server.connect() as kept,
        server.connect() as silent,
        server.connect() as slow,
    ):
        kept.sendall(HEALTH)
        assert answer(kept)[0] == 200
        slow.sendall(START + b"a: ")
        with pytest.raises(ConnectionError):
            for _ in range(200):
                slow.sendall(b"b")
                time.sleep(0.05)
        assert silent.recv(1) == b""
        kept.sendall(HEALTH + START)
        assert answer(kept)[0] == 200
        status, body = answer(kept)
        assert (status, dropped(server, "head_too_slow")) == (408, 3)
        assert "--idle-seconds" in body


def test_a_kept_connection_is_closed_in_the_end(monkeypatch):
    monkeypatch.setattr(connections, "KEEP_ALIVE_SECONDS", 0.1)
    with running(idle_seconds=2) as server, server.connect() as client:
        client.sendall(HEALTH)
        assert answer(client)[0] == 200
        assert client.recv(1) == b""


def test_the_rest_of_a_refused_body_is_dropped_for_the_idle_time_at_most():
    with running(api_key="key", idle_seconds=1) as server, server.begin_post("/v1/listen", 2**20) as client:
        client.sendall(bytes(2**20))
        assert answer(client)[0] == 401
        client.sendall(CHUNKED)
        assert answer(client)[0] == 401
        with pytest.raises(ConnectionError):
            for _ in range(200):
                client.sendall(b"1\r\nx\r\n")
                time.sleep(0.05)


@pytest.mark.parametrize("seed", range(4))
def test_pipelined_requests_are_answered_in_order_wherever_their_bytes_are_cut(server, wav, seed):
    sized = b"POST /v1/listen HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(wav), wav)
    chunked = CHUNKED + b"%x\r\n%b\r\n0\r\n" % (len(wav), wav)
    requests = [
        HEALTH,
        sized,
        chunked + b"\r\n",
        b"GET /none HTTP/1.1\r\n\r\n",
        chunked + b"a: b\r\n\r\n",
    ] * 2
    chance = random.Random(seed)
    with server.connect() as client, client.makefile("rb") as replies:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        rest = b""
        for request in requests:
            cut = len(request) - chance.randrange(5)
            client.sendall(rest + request[:cut])
            rest = request[cut:]
            time.sleep(0.005 * seed)
        client.sendall(rest + START + b"Connection: close\r\n\r\n")
        text = replies.read().decode()
    assert re.findall(r"HTTP/1.1 (\d+)", text) == ["200", "200", "200", "404", "200"] * 2 + ["200"]
    assert text.count(f'"transcript":"{PLAIN_SENTENCE}"') == 6


def test_a_client_that_pipelines_and_never_reads_is_stopped_and_then_dropped():
    with running(idle_seconds=1) as server, socket.socket() as client:
        server.server.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(20)
        client.connect(server.server.listener.getsockname())
        with pytest.raises(ConnectionError):
            client.sendall(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 2**19)
        assert dropped(server, "not_reading") == 1


def test_idle_connections_give_way_to_new_ones_and_work_never_does(wav):
    with running(max_connections=8) as server, ExitStack() as clients:
        stream = clients.enter_context(server.socket(LISTEN))
        upload = clients.enter_context(server.begin_post("/v1/listen", len(wav)))
        kept = clients.enter_context(server.connect())
        kept.sendall(HEALTH)
        assert answer(kept)[0] == 200
        wait_until(lambda: server.service.requests.used)
        first, *_ = (clients.enter_context(server.connect()) for _ in range(40))
        wait_for_close(first)
        wait_until(lambda: dropped(server, "too_many_connections") == 35 and open_count(server) == 8)
        assert server.post(wav).json()["text"] == SENTENCE
        kept.sendall(HEALTH)
        upload.sendall(wav)
        command(stream, "CloseStream")
        assert (answer(kept)[0], answer(upload)[0], read_to_close(stream)[1].code) == (200, 200, 1000)


def test_with_every_connection_at_work_a_new_one_gets_a_503():
    with running(max_connections=1) as server, server.socket(LISTEN), server.connect() as client:
        status, body = answer(client)
    assert status == 503
    assert "--max-connections" in body


def test_long_unfinished_heads_share_one_budget_which_spares_short_ones(monkeypatch):
    monkeypatch.setattr(connections, "MAX_HELD_BYTES", 250_000)
    monkeypatch.setattr(connections, "LEAST_HELD_BYTES", 0)
    with running() as server, ExitStack() as stack:
        short, *long = (stack.enter_context(server.connect()) for _ in range(6))
        short.sendall(START)
        for client in long:
            client.sendall(b"GET /health?" + b"a" * 100_000)
        wait_until(lambda: dropped(server, "too_much_unfinished") == 3)
        short.sendall(b"\r\n")
        assert answer(short)[0] == 200


def test_no_long_head_or_message_is_left_to_the_garbage_collector():
    with running(api_key="key") as server:
        gc.disable()
        tracemalloc.start()
        try:
            for key in ("key", "wrong") * 4:
                with server.connect() as client:
                    client.sendall(HANDSHAKE % (b"x" * 400_000, key.encode()))
                    if client.recv(12).endswith(b"101"):
                        client.sendall(b"\x82\xff" + (2**20).to_bytes(8) + bytes(400_000))
                    client.shutdown(socket.SHUT_WR)
                    wait_for_close(client)
            wait_until(lambda: tracemalloc.take_snapshot().statistics("lineno")[0].size < 800_000, seconds=5)
        finally:
            tracemalloc.stop()
            gc.enable()
