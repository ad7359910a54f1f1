"""Starting, stopping and failing, in real processes where the exit status matters."""

import signal
import socket as sockets
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest
from websockets.exceptions import InvalidStatus

from support.servers import answer, process, running, wait_for_close, wait_until
from support.sockets import LISTEN, REALTIME, command, final_text, read_to_close, realtime_event
from support.tones import PLAIN_SENTENCE, SENTENCE, BeepBackend, beeps, pcm16
from tachy.server.probe import is_ready
from tachy.server.single import REPEAT_SECONDS, StopSignals


def serve_beeps(folder):
    (folder / "order").write_text("stall")
    arguments = ("-m", "support.serve_beeps", str(folder / "order"), "windowed", "serve", "--port", "0")
    return process(folder / "log", *arguments, TACHY_DRAIN_SECONDS="1")


def test_nothing_is_served_until_the_model_is_ready(wav):
    loaded = threading.Event()
    with running(lambda: loaded.wait(30) and BeepBackend().recognizer(), wait=False) as server:
        health, reply = server.http.get("/health"), server.post(wav)
        assert (health.status_code, health.json()) == (503, {"status": "starting"})
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        assert server.http.get("/v1/models").status_code == 503
        with pytest.raises(InvalidStatus, match="503"):
            server.socket(LISTEN)
        assert server.metric("tachy_ready") == 0
        assert not is_ready(server.http.base_url.port)
        loaded.set()
        wait_until(lambda: is_ready(server.http.base_url.port))
        assert server.post(wav).json()["text"] == SENTENCE


def test_a_stop_does_not_wait_for_the_model_and_closes_it_when_it_comes():
    loaded, recognizer = threading.Event(), BeepBackend().recognizer()
    with running(lambda: loaded.wait(30) and recognizer, wait=False):
        pass
    closed = threading.Event()
    close, recognizer.close = recognizer.close, closed.set
    loaded.set()
    assert closed.wait(20)
    close()


def test_a_source_tree_that_is_not_installed_serves(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", absent)
    with running() as server:
        assert server.http.get("/openapi.json").json()["info"]["version"] == "0+unknown"


def test_sigterm_finishes_accepted_work_and_exits_with_0(tmp_path, wav):
    with (
        serve_beeps(tmp_path) as server,
        ThreadPoolExecutor(3) as pool,
        server.socket(LISTEN) as ending,
        server.socket(LISTEN) as endless,
        server.begin_post("/v1/listen", len(wav)) as uploading,
    ):
        requests = [pool.submit(server.post, wav) for _ in range(3)]
        endless.send(pcm16(beeps("golf")))
        wait_until(lambda: server.metric("tachy_open_requests") == 4)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.http.get("/health").json() == {"status": "draining"})
        ending.send(pcm16(beeps(SENTENCE)))
        command(ending, "CloseStream")
        assert server.post(wav).status_code == 503
        (tmp_path / "order").write_text("run")
        assert [request.result().json()["text"] for request in requests] == [SENTENCE] * 3
        for socket, text, code in ((ending, PLAIN_SENTENCE, 1000), (endless, "golf", 1001)):
            messages, close = read_to_close(socket)
            assert (final_text(messages), close.code) == (text, code)
        uploading.sendall(wav)
        assert uploading.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(20) == 0
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_at_the_deadline_what_is_still_open_is_told_to_try_again(wav):
    with (
        running(drain_seconds=0, finish_seconds=0.3) as server,
        server.begin_post("/v1/listen", len(wav)) as uploading,
        server.begin_post("/v1/listen", len(wav)) as waiting,
        server.socket(LISTEN) as speaking,
        server.connect() as unfinished,
    ):
        server.backend.running.clear()
        waiting.sendall(wav)
        speaking.send(pcm16(beeps(SENTENCE)))
        unfinished.sendall(b"GET /")
        wait_until(lambda: server.service.requests.used == 2 and server.backend.stalled.is_set())
        wait_until(lambda: server.metric("tachy_audio_seconds_total", mode="live"))
        server.server.should_exit = True
        for status, body in map(answer, (uploading, waiting)):
            assert (status, "shutting down" in body) == (503, True)
        assert read_to_close(speaking)[1].code == 1001
        wait_for_close(unfinished)


def test_one_sigterm_that_arrives_twice_is_not_a_second():
    signals = StopSignals()
    assert [signals.insist(signal.SIGTERM), signals.insist(signal.SIGTERM)] == [False, False]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_drops_open_requests_without_a_traceback(tmp_path, wav, number):
    with (
        serve_beeps(tmp_path) as server,
        server.begin_post("/v1/listen", len(wav)) as waiting,
        server.begin_post("/v1/listen", len(wav)),
    ):
        waiting.sendall(wav)
        wait_until(
            lambda: server.metric("tachy_open_requests") == 2 and "stalled" in (tmp_path / "log").read_text()
        )
        server.process.send_signal(number)
        wait_until(lambda: server.http.get("/health").json() == {"status": "draining"})
        time.sleep(REPEAT_SECONDS)
        server.process.send_signal(number)
        wait_until(lambda: (tmp_path / "log").read_text().count("status=499") == 2)
        (tmp_path / "order").write_text("run")
        assert server.process.wait(20) == 0
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_after_a_device_failure_everyone_is_answered_and_the_exit_is_not_0(tmp_path, wav):
    with (
        serve_beeps(tmp_path) as server,
        ThreadPoolExecutor(12) as pool,
        server.socket(LISTEN) as speaking,
        server.socket(REALTIME) as silent,
        server.begin_post("/v1/listen", len(wav)) as uploading,
    ):
        requests = [pool.submit(server.post, wav) for _ in range(12)]
        speaking.send(pcm16(beeps(SENTENCE)))
        wait_until(lambda: server.metric("tachy_open_requests") == 13)
        (tmp_path / "order").write_text("fail")
        replies = [request.result() for request in requests]
        assert {(reply.status_code, reply.json()["error"]["code"]) for reply in replies} == {
            (503, "device_failed")
        }
        messages, close = read_to_close(speaking)
        assert (messages[-1].code, close.code) == ("device_failed", 1011)
        events, close = read_to_close(silent, realtime_event)
        assert (events[-1].error.code, close.code) == ("device_failed", 1011)
        assert uploading.recv(12) == b"HTTP/1.1 503"
        assert server.process.wait(20) == 1
    assert "illegal memory access" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("fault", ["model", "port"])
def test_a_wrong_set_up_exits_with_2_and_one_line(tmp_path, fault):
    with sockets.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1] if fault == "port" else 0
        arguments = [
            "serve",
            "--model",
            str(tmp_path / "absent.nemo"),
            "--device",
            "cpu",
            "--port",
            str(port),
        ]
        done = subprocess.run([sys.executable, "-m", "tachy.cli", *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert ("absent.nemo" if fault == "model" else "--port") in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
