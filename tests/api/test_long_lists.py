"""The longest list of phrases that the docs promise, on every route."""

from itertools import islice, product
from urllib.parse import urlencode

import pytest
from websockets.exceptions import InvalidStatus

from support.servers import answer
from support.sockets import LISTEN, REALTIME, command, read_to_close, read_until, realtime_event
from tachy.boosting.booster import MAX_LIST_CHARACTERS, MAX_PHRASES

pytestmark = pytest.mark.timeout(60)

# Three bytes a character, and nine in a URL.
PHRASES = ["".join(letters) for letters in islice(product("東京都", repeat=10), MAX_PHRASES + 1)]
assert len("".join(PHRASES[:-1])) == MAX_LIST_CHARACTERS


def by_form(server, wav, phrases):
    return server.post(wav, **{"keywords[]": phrases}).text


def by_query(server, wav, phrases):
    with server.begin_post(f"/v1/listen?{urlencode({'keyterm': phrases}, True)}", len(wav)) as client:
        client.sendall(wav)
        return answer(client)[1]


def by_sockets_query(server, wav, phrases):
    try:
        with server.socket(f"{LISTEN}&{urlencode({'keyterm': phrases}, True)}") as socket:
            command(socket, "CloseStream")
            return repr(read_to_close(socket)[0])
    except InvalidStatus as refused:
        return refused.response.body.decode()


def by_configure(server, wav, phrases):
    with server.socket(LISTEN) as socket:
        command(socket, "Configure", keyterms=phrases)
        return "".join(socket.recv(20) for _ in range(1 if len(phrases) > MAX_PHRASES else 2))


def by_session_update(server, wav, phrases):
    with server.socket(REALTIME) as socket:
        command(
            socket, "session.update", session={"audio": {"input": {"transcription": {"keywords": phrases}}}}
        )
        return repr(read_until(socket, lambda event: event.type != "session.created", realtime_event)[-1])


@pytest.mark.parametrize("send", [by_form, by_query, by_sockets_query, by_configure, by_session_update])
def test_every_phrase_arrives_and_one_more_is_refused_by_the_lists_own_limit(server, wav, send):
    # The model cannot spell them, and its warning counts them.
    assert f"{MAX_PHRASES} phrase(s) not boosted" in send(server, wav, PHRASES[:-1])
    refusal = send(server, wav, PHRASES).replace("5,000", "5000")
    assert "more than 5000 phrases" in refusal or "at most 5000 items" in refusal
