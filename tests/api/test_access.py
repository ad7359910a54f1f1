"""Keys, origins, settings and what the log may hold."""

import logging

import openai
import pytest
from websockets.exceptions import InvalidStatus

from support.servers import TRANSCRIPTIONS, running, wait_until
from support.sockets import LISTEN, REALTIME, final_text, listen_with_sdk
from support.tones import PLAIN_SENTENCE, SENTENCE, beeps, pcm16
from tachy.api.settings import read_settings
from tachy_engines.errors import OptionError

KEY = "s3cret/key="
FRIEND = "https://friend.example"
STRANGER = "https://stranger.example"


@pytest.fixture(scope="module")
def guarded():
    with running(api_key=KEY, allow_origin=[FRIEND]) as address:
        yield address


def handshake(server, path, **options):
    try:
        with server.socket(path, **options):
            return 101
    except InvalidStatus as refused:
        return refused.response.status_code


def test_the_sdks_get_in_with_the_key_and_not_without(guarded, wav):
    assert guarded.openai(KEY).audio.transcriptions.create(model="m", file=wav).text == SENTENCE
    assert guarded.deepgram(KEY).listen.v1.media.transcribe_file(request=wav).metadata.duration == 1.28
    assert final_text(listen_with_sdk(guarded.deepgram(KEY), [wav])) == PLAIN_SENTENCE
    with guarded.openai(KEY).realtime.connect() as connection:
        assert connection.recv().type == "session.created"
    with pytest.raises(openai.AuthenticationError):
        guarded.openai(KEY[:-1]).audio.transcriptions.create(model="m", file=wav)


@pytest.mark.parametrize(
    "authorization", [None, "Bearer", "Bearer wrong", f"Basic {KEY}", KEY, b"Bearer \xff"]
)
def test_every_route_but_the_open_ones_needs_the_key(guarded, authorization):
    headers = {"authorization": authorization} if authorization else {}
    open_paths = {"/", "/page/{name}", "/health", "/metrics", "/openapi.json"}
    for route in guarded.server.config.app.routes:
        path = route.path.replace("{name}", "main.js")
        if hasattr(route, "methods"):
            status = guarded.http.request(min(route.methods), path, headers=headers).status_code
            assert status == (200 if route.path in open_paths else 401), path
        elif not isinstance(authorization, bytes):
            assert handshake(guarded, path, additional_headers=headers) == 401


@pytest.mark.parametrize("path", [TRANSCRIPTIONS, "/v1/listen"])
def test_the_key_is_checked_before_the_body_is_read(guarded, path):
    with guarded.begin_post(path, 10**6, "Expect: 100-continue") as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize(
    ("path", "offered", "status"),
    [
        (LISTEN, ["token", "s3cret%2Fkey%3D"], 101),
        (LISTEN, ["bearer", "s3cret%2Fkey%3D"], 101),
        (REALTIME, ["realtime", "openai-insecure-api-key.s3cret%2Fkey%3D"], 101),
        (LISTEN, ["token", "wrong"], 401),
        (LISTEN, ["token"], 401),
        (REALTIME, ["realtime", "openai-insecure-api-key."], 401),
    ],
)
def test_a_browser_gives_the_key_as_a_subprotocol(guarded, path, offered, status):
    assert handshake(guarded, path, subprotocols=offered) == status


@pytest.mark.parametrize("origin", [STRANGER, "null", "http://127.0.0.1:1", "http://["])
def test_another_origin_is_refused(server, wav, origin):
    reply = server.post(wav, headers={"origin": origin})
    assert reply.status_code == 403
    assert f"--allow-origin {origin}" in reply.json()["error"]["message"]
    assert server.http.post("/v1/listen", content=wav, headers={"origin": origin}).status_code == 403
    assert handshake(server, LISTEN, origin=origin) == handshake(server, REALTIME, origin=origin) == 403


def test_the_servers_own_origin_is_let_in_but_not_a_name_rebound_to_loopback(server, guarded, wav):
    assert server.post(wav, headers={"origin": server.url}).status_code == 200
    named = {"origin": "http://rebound.example", "host": "rebound.example"}
    assert server.post(wav, headers=named).status_code == 403
    assert guarded.post(wav, headers=named | {"authorization": f"Bearer {KEY}"}).status_code == 200


def test_an_allowed_origin_gets_cors_headers_also_on_a_refusal(guarded, wav):
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    for origin, allowed in ((FRIEND, FRIEND), (STRANGER, None)):
        reply = guarded.http.options(TRANSCRIPTIONS, headers=asking | {"origin": origin})
        assert reply.headers.get("access-control-allow-origin") == allowed
    for key, status in ((KEY, 200), ("wrong", 401)):
        reply = guarded.post(wav, headers={"origin": FRIEND, "authorization": f"Bearer {key}"})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, FRIEND)
    assert (
        guarded.post(wav, headers={"origin": STRANGER, "authorization": f"Bearer {KEY}"}).status_code == 403
    )


def test_the_log_has_request_ids_and_neither_words_nor_keys(wav, caplog):
    caplog.set_level(logging.DEBUG, "tachy")
    headers = {"authorization": f"Bearer {KEY}"}
    with running(api_key=KEY) as server:
        reply = server.post(wav, headers=headers, prompt="private")
        assert (
            server.post(wav, headers=headers | {"x-request-id": "mine-1"}).headers["x-request-id"] == "mine-1"
        )
        server.post(wav, headers=headers | {"x-request-id": "forged status=1"}, keywords="private" * 30)
        server.http.get(f"/private?key={KEY}", headers={"authorization": "Bearer private"})
        listen_with_sdk(
            server.deepgram(KEY),
            [pcm16(beeps(SENTENCE))],
            encoding="linear16",
            sample_rate=16_000,
            keyterm="private",
        )
        wait_until(lambda: "method=WS" in caplog.text)
    log = "\n".join(
        record.getMessage() for record in caplog.records if record.name.startswith(("tachy", "uvicorn"))
    )
    assert f"request_id={reply.headers['x-request-id']} method=POST route={TRANSCRIPTIONS} status=200" in log
    assert "route=/v1/listen status=101 outcome=ok audio_s=1.28" in log
    assert not any(secret in log for secret in ("s3cret", "private", "charlie", "forged"))


def test_settings_come_from_variables_and_default_to_loopback(monkeypatch):
    monkeypatch.setenv("TACHY_MAX_REQUESTS", "7")
    monkeypatch.setenv("TACHY_ALLOW_ORIGIN", "HTTPS://A.example:443/, http://b.example:3000")
    monkeypatch.setenv("TACHY_API_KEY", "key\n")
    settings = read_settings(port=1, max_requests=None)
    assert (settings.host, settings.port, settings.max_requests) == ("127.0.0.1", 1, 7)
    assert settings.allow_origin == ("https://a.example", "http://b.example:3000")
    assert settings.api_key.get_secret_value() == "key"


@pytest.mark.parametrize(
    "given",
    [
        {"api_key": ""},
        {"api_key": "two words"},
        {"host": ""},
        {"allow_origin": ["a.example"]},
        {"idle_seconds": 0},
    ],
)
def test_a_bad_setting_is_named(given):
    with pytest.raises(OptionError, match="--" + next(iter(given)).replace("_", "-")) as caught:
        read_settings(**given)
    assert "two words" not in str(caught.value)


@pytest.mark.parametrize("path", ["/v2/listen", "/realtime", "/", TRANSCRIPTIONS])
def test_a_socket_to_another_path_is_a_404_that_names_the_right_ones(server, path):
    with pytest.raises(InvalidStatus) as caught:
        server.socket(path)
    response = caught.value.response
    assert response.status_code == 404
    assert b"/v1/listen and /v1/realtime" in response.body
    assert server.metric("tachy_requests_total", status="0") == 0
