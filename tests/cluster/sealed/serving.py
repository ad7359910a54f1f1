"""Two Serve replicas beside a single server."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.client import HTTPResponse
from json import loads

import pytest
from ray import serve
from websockets.exceptions import ConnectionClosed, InvalidStatus

import tachy
from support.command_line import babble
from support.ray_cluster import (
    deploy,
    eventually,
    is_running,
    on_service,
    replica_names,
    replicas,
    wait_for_replacement,
)
from support.recordings import plain
from support.servers import Address, running
from support.sockets import (
    COMPLETED,
    LISTEN,
    base64_of,
    command,
    events_until,
    final_text,
    pieces,
    read_to_close,
)

ENGINE = {"max_clip_seconds": 2.56, "threads": 1, "max_streams": 12}
KEY = {"Authorization": "Bearer secret"}
FILES = [plain(babble(seed, 1 + seed / 2)) for seed in range(12)]
PCM = (babble(50, 3) * 32767).astype("<i2").tobytes()


@pytest.fixture(scope="module")
def redeploy(cluster, model, tmp_path_factory):
    args = {
        "model": str(model),
        "device": "cpu",
        "api_key": "secret",
        "max_upload_mb": 2,
        "idle_seconds": 600,
    }
    yield partial(deploy, cluster, tmp_path_factory.mktemp("serve"), **args, **ENGINE, drain_seconds=2)
    serve.shutdown()


@pytest.fixture(scope="module")
def deployed(redeploy):
    address = Address(redeploy(replicas=2))
    address.http.headers.update(KEY)
    with address.http:
        yield address


@pytest.fixture
def served(deployed):
    eventually(lambda: is_running(2) and deployed.http.get("/health").status_code == 200)
    eventually(lambda: not any(replica.streams or replica.requests for replica in replicas()))
    return deployed


@pytest.fixture(scope="module")
def single(model):
    with running(lambda: tachy.load(model, "cpu", **ENGINE)) as address:
        yield address


def texts(address):
    with ThreadPoolExecutor(len(FILES)) as pool:
        return [response.raise_for_status().json()["text"] for response in pool.map(address.post, FILES)]


def listening(address):
    return address.socket(LISTEN, additional_headers=KEY)


def finish(socket, audio):
    for piece in pieces(audio, 3200):
        socket.send(piece)
    command(socket, "CloseStream")
    messages, closed = read_to_close(socket)
    assert closed.code == 1000
    return final_text(messages)


@pytest.fixture(scope="module")
def live_text(single):
    with listening(single) as socket:
        text = finish(socket, PCM)
    assert text
    return text


@contextmanager
def on_both_replicas(begin, count):
    """Connections by the process that got them. `count` names the figure of a replica that each raises."""
    with ExitStack() as stack:
        held = {replica.pid: [] for replica in replicas()}
        while not all(held.values()):
            connection = stack.enter_context(begin())
            (pid,) = eventually(lambda: [r.pid for r in replicas() if getattr(r, count) > len(held[r.pid])])
            held[pid].append(connection)
        yield held


@contextmanager
def half_a_stream(address):
    with listening(address) as socket:
        socket.send(PCM[:48_000])
        yield socket


def half_an_upload(address):
    connection = address.begin_post("/v1/listen", len(FILES[3]), "Authorization: Token secret")
    connection.sendall(FILES[3][:1000])
    return connection


def answer(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def test_a_token_from_one_server_is_good_on_every_replica(served):
    with running(api_key="secret") as elsewhere:
        secret = elsewhere.openai("secret").realtime.client_secrets.create().value
    for token in (secret, served.http.post("/v1/auth/grant").json()["access_token"]):
        headers = {"Authorization": f"Bearer {token}"}
        assert {served.http.get("/v1/models", headers=headers).status_code for _ in range(10)} == {200}
        with served.socket(LISTEN, subprotocols=["bearer", token]) as socket:
            command(socket, "CloseStream")
            assert read_to_close(socket)[1].code == 1000


def test_transcripts_equal_a_single_server_over_http(served, single):
    expected = texts(single)
    assert len(set(expected)) == len(FILES)
    assert texts(served) == expected
    assert served.post(b"not audio").json() == single.post(b"not audio").json()
    assert served.post(FILES[0], headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert served.post(FILES[0], headers={"X-Request-Id": "mine"}).headers["x-request-id"] == "mine"
    assert served.http.get("/").text == single.http.get("/").text


def test_transcripts_equal_a_single_server_over_both_sockets(served, single, live_text):
    with on_both_replicas(partial(half_a_stream, served), "streams") as held:
        assert {finish(socket, PCM[48_000:]) for sockets in held.values() for socket in sockets} == {
            live_text
        }

    def realtime(address):
        with address.openai("secret").realtime.connect(extra_query={"intent": "transcription"}) as connection:
            audio = {"input": {"turn_detection": None}}
            connection.session.update(session={"type": "transcription", "audio": audio})
            connection.input_audio_buffer.append(audio=base64_of(PCM))
            connection.input_audio_buffer.commit()
            return events_until(connection, COMPLETED)[-1].transcript

    assert realtime(served) == realtime(single) != ""


def test_replicas_fill_to_their_own_limits_and_then_refuse(served):
    with ExitStack() as stack, pytest.raises(InvalidStatus) as refused:
        for opened in range(25):  # noqa: B007
            stack.enter_context(listening(served))
    assert opened > 20
    assert refused.value.response.status_code == 429


def test_a_socket_far_ahead_of_the_model_is_closed(served):
    with listening(served) as socket:
        with suppress(ConnectionClosed):
            for _ in range(200):
                socket.send(PCM)
        messages, closed = read_to_close(socket, dict)
    assert closed.code == 1008
    assert "2 MB ahead" in str(messages[-1])


def test_killing_a_replica_fails_only_its_own_and_it_comes_back(served, single, live_text):
    names = replica_names()
    with (
        on_both_replicas(partial(half_a_stream, served), "streams") as streams,
        on_both_replicas(partial(half_an_upload, served), "requests") as uploads,
    ):
        killed, spared = streams
        os.kill(killed, signal.SIGKILL)
        for socket in streams[killed]:
            closed = read_to_close(socket)[1]
            assert closed is None or closed.code not in (1000, 1001)
        assert {answer(connection)[0] for connection in uploads[killed]} == {500}

        assert texts(served) == texts(single)
        assert {finish(socket, PCM[48_000:]) for socket in streams[spared]} == {live_text}
        expected = single.post(FILES[3]).json()["text"]
        for connection in uploads[spared]:
            connection.sendall(FILES[3][1000:])
            (channel,) = loads(answer(connection)[1])["results"]["channels"]
            assert channel["alternatives"][0]["transcript"] == expected

    wait_for_replacement(names)
    with on_both_replicas(partial(half_a_stream, served), "streams") as held:
        assert spared in held and killed not in held
        assert {finish(socket, PCM[48_000:]) for sockets in held.values() for socket in sockets} == {
            live_text
        }


def test_a_replica_whose_device_fails_is_replaced(served, single):
    broken, names = replicas()[0], replica_names()
    on_service(broken.actor, lambda service: str(service.recognizer.scheduler._fail(RuntimeError("gone"))))
    wait_for_replacement(names)
    eventually(lambda: not os.path.exists(f"/proc/{broken.pid}"))  # noqa: PTH110
    assert texts(served) == texts(single)


def test_a_retired_replica_gives_its_streams_their_last_words(served, redeploy, live_text):
    with on_both_replicas(partial(listening, served), "streams") as held:
        sockets = [socket for sockets in held.values() for socket in sockets]
        for socket in sockets:
            socket.send(PCM)
        redeploy(replicas=1)
        eventually(lambda: is_running(1))
        (kept,) = replicas()
        assert {finish(socket, b"") for socket in held.pop(kept.pid)} == {live_text}
        (retired,) = held.values()
        for messages, closed in map(read_to_close, retired):
            assert (final_text(messages), closed.code) == (live_text, 1001)
