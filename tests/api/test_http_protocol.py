"""Connections that are reset, and requests that offer HTTP/2, as Java's client does by default."""

import gc
import json
import socket
import struct
import weakref
from http.client import HTTPResponse

import pytest

from support.servers import running, wait_until
from support.sockets import pieces
from support.tones import PLAIN_SENTENCE, SENTENCE

OFFER = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}


def test_the_offer_is_declined_and_the_connection_serves_on(server, wav):
    for headers in (OFFER, OFFER, None):
        assert server.post(wav, headers=headers).json() == {"text": SENTENCE}
    assert server.http.get("/health", headers=OFFER).status_code == 200
    chunked = server.http.post("/v1/listen?punctuate=true", content=iter(pieces(wav, 999)), headers=OFFER)
    assert chunked.json()["results"]["channels"][0]["alternatives"][0]["transcript"] == SENTENCE


@pytest.mark.parametrize("connection", ["Upgrade", "close, Upgrade"])
def test_the_body_may_come_in_one_packet_with_the_head(server, wav, connection):
    head = f"POST /v1/listen HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(wav)}\r\n"
    with server.connect() as client:
        client.sendall(f"{head}Connection: {connection}\r\nUpgrade: h2c\r\n\r\n".encode() + wav)
        with HTTPResponse(client) as reply:
            reply.begin()
            results = json.load(reply)["results"]
    assert results["channels"][0]["alternatives"][0]["transcript"] == PLAIN_SENTENCE


def test_a_connection_that_is_reset_after_its_answer_is_freed_at_once():
    with running() as server, server.connect() as client:
        client.sendall(b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        assert client.recv(999).startswith(b"HTTP/1.1 200")
        (connection,) = map(weakref.ref, server.server.server_state.connections)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()

        def freed():
            gc.collect()
            return connection() is None

        wait_until(freed)
