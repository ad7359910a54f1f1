"""Requests that offer an upgrade to HTTP/2, as Java's client does by default."""

import json
from http.client import HTTPResponse

import pytest

from support.beeps import PLAIN_SENTENCE, SENTENCE
from support.sockets import pieces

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
