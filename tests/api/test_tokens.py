"""Short-lived tokens, through the stock SDKs and as a browser offers them."""

import json
import random
import time

import httpx
import openai
import pytest
from deepgram import DeepgramClient, DeepgramClientEnvironment
from openai.types.realtime import ClientSecretCreateResponse

from support.servers import running
from support.sockets import LISTEN, REALTIME, final_text, listen_with_sdk
from support.tones import PLAIN_SENTENCE, SENTENCE
from tachy.api.tokens import Grant, grant_in, signed

KEY = "s3cret/key="
SECRETS, GRANT = "/v1/realtime/client_secrets", "/v1/auth/grant"
SESSION = {
    "type": "transcription",
    "audio": {
        "input": {
            "format": {"type": "audio/pcmu"},
            "transcription": {"model": "any", "keywords": ["kilo", "caf\u00e9"]},
            "turn_detection": None,
        }
    },
}


@pytest.fixture(scope="module")
def issuer():
    with running(api_key=KEY) as address:
        yield address


@pytest.fixture(scope="module")
def replica():
    with running(api_key=KEY) as address:
        yield address


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def test_a_client_secret_opens_a_session_with_its_settings_on_another_server(issuer, replica, wav):
    secret = issuer.openai(KEY).realtime.client_secrets.create(
        expires_after={"anchor": "created_at", "seconds": 60}, session=SESSION
    )
    ClientSecretCreateResponse.model_validate(secret.to_dict())
    assert secret.value.startswith("ek_")
    assert secret.expires_at == pytest.approx(time.time() + 60, abs=20)
    with replica.openai(secret.value).realtime.connect() as connection:
        session = connection.recv().to_dict()["session"]
    assert session["audio"] == secret.session.to_dict()["audio"]
    assert session["audio"]["input"] == SESSION["audio"]["input"] | {"noise_reduction": None}
    assert replica.openai(secret.value).audio.transcriptions.create(model="m", file=wav).text == SENTENCE


def test_a_granted_token_serves_deepgrams_client_on_another_server(issuer, replica, wav):
    assert issuer.deepgram(KEY).auth.v1.tokens.grant().expires_in == 30
    token = issuer.deepgram(KEY).auth.v1.tokens.grant(ttl_seconds=300).access_token
    places = DeepgramClientEnvironment(
        base=replica.url, production=replica.ws, agent=replica.ws, agent_rest=replica.url
    )
    with httpx.Client(trust_env=False) as http:
        client = DeepgramClient(access_token=token, environment=places, httpx_client=http)
        assert client.listen.v1.media.transcribe_file(request=wav).metadata.duration == 1.28
        assert final_text(listen_with_sdk(client, [wav])) == PLAIN_SENTENCE


def test_a_browser_offers_a_token_as_a_subprotocol(issuer):
    token = issuer.http.post(GRANT, headers=bearer(KEY)).json()["access_token"]
    for path, offer in (
        (LISTEN, ["bearer", token]),
        (REALTIME, ["realtime", f"openai-insecure-api-key.{token}"]),
    ):
        with issuer.socket(path, subprotocols=offer) as socket:
            assert socket.subprotocol == offer[0]


def test_a_token_expires_and_its_open_socket_goes_on(issuer):
    reply = issuer.http.post(GRANT, json={"ttl_seconds": 1}, headers=bearer(KEY))
    assert reply.headers["cache-control"] == "no-store"
    token = reply.json()["access_token"]
    assert grant_in(token.encode(), KEY).expires_at <= time.time() + 1
    with issuer.socket(REALTIME, subprotocols=["bearer", signed(Grant(time.time() + 1), KEY)]) as socket:
        time.sleep(1.1)
        reply = issuer.http.get("/v1/models", headers=bearer(token))
        assert (reply.status_code, reply.json()["error"]["code"]) == (401, "token_expired")
        socket.send('{"type": "input_audio_buffer.clear"}')
        assert [json.loads(socket.recv(20))["type"] for _ in range(2)][1] == "input_audio_buffer.cleared"


def test_only_the_key_makes_tokens(issuer):
    token = signed(Grant(time.time() + 600), KEY)
    for path in (SECRETS, GRANT):
        assert issuer.http.post(path).status_code == 401
        assert issuer.http.post(path, headers=bearer(token)).status_code == 403
    changed = [token[:at] + ("A" if token[at] != "A" else "B") + token[at + 1 :] for at in range(len(token))]
    assert not any(grant_in(one.encode(), KEY) for one in changed)
    for forged in (signed(Grant(time.time() + 600), key) for key in ("", "other")):
        with pytest.raises(openai.AuthenticationError):
            issuer.openai(forged).models.list()


def test_a_server_with_no_key_gives_tokens_that_carry_their_settings(server):
    secret = server.openai().realtime.client_secrets.create(session=SESSION)
    with server.openai(secret.value).realtime.connect() as connection:
        assert connection.recv().to_dict()["session"]["audio"]["input"]["format"] == {"type": "audio/pcmu"}


def keywords(phrases):
    return {"session": {"audio": {"input": {"transcription": {"keywords": phrases}}}}}


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (GRANT, {"ttl_seconds": 3601}, 400, "from 1 to 3600"),
        (GRANT, [], 400, "JSON object"),
        (SECRETS, {"expires_after": {"seconds": "soon"}}, 400, "from 10 to 7200"),
        (SECRETS, {"session": {"type": "realtime"}}, 400, "session.type"),
        (SECRETS, keywords(["x" * 101]), 400, "100 characters"),
        (SECRETS, keywords([random.Random(n).randbytes(5).hex() for n in range(999)]), 413, "session.update"),
    ],
)
def test_a_bad_request_for_a_token_names_its_cause(issuer, path, body, status, cause):
    reply = issuer.http.post(path, json=body, headers=bearer(KEY))
    assert (reply.status_code, cause in reply.text) == (status, True)
