"""`tachy serve --workers 2`: what one process promises holds for the whole server."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import psutil
import pytest
from websockets.exceptions import InvalidStatus

from support.recordings import plain
from support.servers import process, wait_until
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
from support.tones import PLAIN_SENTENCE, SENTENCE, WORDS, beeps, pcm16
from tachy.cli.serve import default_workers

SERVE = ("-m", "support.serve_beeps")


@contextmanager
def two_workers(folder, kind, *options, until="Ready"):
    arguments = (*SERVE, str(folder / "order"), kind, "serve", "--port", "0", "--workers", "2", *options)
    with process(folder / "log", *arguments, until=until, TACHY_DRAIN_SECONDS="1") as server:
        server.log, server.order = (folder / "log").read_text, (folder / "order").write_text
        # A new connection for each request, so that requests reach both workers.
        server.http.headers["connection"] = "close"
        yield server


@pytest.fixture(scope="module")
def crew(tmp_path_factory):
    limits = ("--max-streams", "12", "--max-requests", "16", "--max-queued-seconds", "30")
    with two_workers(tmp_path_factory.mktemp("workers"), "cached", *limits) as server:
        yield server


def workers(server):
    return psutil.Process(server.process.pid).children()


def holder(server, connection):
    """The worker that has accepted `connection`."""
    port = connection.getsockname()[1]

    def holds(worker):
        return any(one.raddr and one.raddr.port == port for one in worker.net_connections("tcp"))

    return wait_until(lambda: next(filter(holds, workers(server)), None))


def has_ended(worker):
    try:
        return worker.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hear_through_both_sockets(server):
    with server.socket(LISTEN + "&keyterm=golf") as socket:
        for piece in pieces(pcm16(beeps(SENTENCE)), 777):
            socket.send(piece)
        command(socket, "Finalize")
        socket.send(pcm16(beeps(6.0, "golf")))  # More than a stream may be ahead.
        command(socket, "CloseStream")
        messages, close = read_to_close(socket)
        assert (final_text(messages), close.code) == (f"{PLAIN_SENTENCE} golf", 1000)
    with server.socket(REALTIME) as socket:
        command(socket, "input_audio_buffer.append", audio=base64_of(pcm16(beeps(SENTENCE, rate=24_000))))
        command(socket, "input_audio_buffer.commit")
        events = read_until(socket, lambda event: event.type == COMPLETED, realtime_event)
        assert events[-1].transcript == SENTENCE


def test_each_request_gets_its_own_text_and_every_worker_counts_them_all(crew):
    names = ("tachy_requests_total", "tachy_batch_rows_sum")
    before = [crew.metric(name) for name in names]
    texts = [f"{first} {second}" for first in WORDS[:6] for second in WORDS[:6] if first != second]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda text: crew.post(plain(beeps(text))), texts))
    assert [reply.json()["text"] for reply in replies] == texts
    wait_until(lambda: crew.metric(names[0]) == before[0] + 30)
    for _ in range(8):
        assert [crew.metric(name) for name in names] == [count + 30 for count in before]
    assert (crew.metric("tachy_ready"), crew.metric("tachy_gpu_memory_bytes")) == (1, 123_456)
    everyone = [psutil.Process(crew.process.pid), *workers(crew)]
    memory = sum(one.memory_info().rss for one in everyone)
    assert crew.metric("process_resident_memory_bytes") == pytest.approx(memory, rel=0.1)
    for reply in replies:
        assert re.search(rf"^request_id={reply.headers['x-request-id']} .* status=200 ", crew.log(), re.M)


def test_a_long_recording_and_both_sockets_with_a_cache_aware_model(crew):
    assert crew.post(plain(beeps(*[SENTENCE, 1.0] * 10))).json()["text"] == " ".join([SENTENCE] * 10)
    hear_through_both_sockets(crew)


def test_connections_are_spread_over_the_workers(crew):
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(crew.connect())

        def counts():
            return [sum(bool(one.raddr) for one in each.net_connections("tcp")) for each in workers(crew)]

        wait_until(lambda: sum(counts()) >= 200)
        assert min(counts()) >= 60


def test_the_limit_on_requests_is_the_whole_servers(crew, wav):
    with ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(crew.begin_post("/v1/listen", len(wav)))
        wait_until(lambda: crew.metric("tachy_open_requests") == 16)
        assert {crew.post(wav).json()["error"]["code"] for _ in range(8)} == {"too_many_requests"}
    wait_until(lambda: crew.metric("tachy_open_requests") == 0)


def test_the_limit_on_queued_audio_is_the_whole_servers_and_leaving_cancels(crew, wav):
    long, rows = plain(beeps(*["golf Echo"] * 11)), crew.metric("tachy_batch_rows_sum")
    crew.order("stall")
    with ThreadPoolExecutor(1) as pool:
        on_the_device = pool.submit(crew.post, wav)
        wait_until(lambda: "stalled" in crew.log())
        with ExitStack() as stack:
            for count in range(1, 6):
                stack.enter_context(crew.begin_post("/v1/listen", len(long))).sendall(long)
                wait_until(lambda count=count: crew.metric("tachy_queued_audio_seconds") >= 7 * count)
            assert {crew.post(wav).json()["error"]["code"] for _ in range(8)} == {"queue_full"}
        wait_until(lambda: crew.metric("tachy_requests_total", status="499") >= 5)
        wait_until(lambda: crew.metric("tachy_open_requests") == 1)
        crew.order("run")
        assert on_the_device.result().json()["text"] == SENTENCE
    wait_until(lambda: crew.metric("tachy_queued_audio_seconds") == 0)
    # The workers learn of that a moment later. Silence adds no row.
    wait_until(lambda: crew.post(plain(beeps(1.0))).status_code == 200)
    assert crew.post(wav).json()["text"] == SENTENCE
    assert crew.metric("tachy_batch_rows_sum") == rows + 2


def test_streams_have_one_limit_and_a_dead_workers_places_go_to_its_replacement(crew, wav):
    def fill(stack, count):
        sockets = [stack.enter_context(crew.socket(LISTEN)) for _ in range(count)]
        for socket in sockets:
            socket.send(pcm16(beeps(SENTENCE)))
        for _ in range(6):
            with pytest.raises(InvalidStatus, match="429"):
                crew.socket(LISTEN)
        return sockets

    with ExitStack() as stack:
        sockets = fill(stack, 12)
        holders = [holder(crew, socket.socket) for socket in sockets]
        served = crew.metric("tachy_requests_total")
        holders[0].kill()
        wait_until(lambda: "Starting another" in crew.log())
        assert crew.metric("tachy_requests_total") >= served
        assert {crew.post(wav).status_code for _ in range(8)} == {200}
        kept = [socket for socket, worker in zip(sockets, holders, strict=True) if worker != holders[0]]
        for socket in kept + fill(stack, 12 - len(kept)):
            command(socket, "CloseStream")
            assert final_text(read_to_close(socket)[0]) == PLAIN_SENTENCE
    assert len(workers(crew)) == 2
    wait_until(lambda: crew.metric("tachy_requests_total") > served)
    assert "Traceback" not in crew.log()


def test_a_second_server_cannot_share_the_port(crew):
    arguments = ["serve", "--model", "starter", "--workers", "2", "--port", str(httpx.URL(crew.url).port)]
    done = subprocess.run([sys.executable, "-m", "tachy.cli", *arguments], capture_output=True, text=True)
    assert (done.returncode, "--port" in done.stderr) == (2, True)


def test_a_model_that_cannot_load_exits_with_2_and_one_line(tmp_path):
    arguments = ["serve", "--model", str(tmp_path / "absent.nemo"), "--workers", "2", "--port", "0"]
    done = subprocess.run([sys.executable, "-m", "tachy.cli", *arguments], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "absent.nemo" in done.stderr.splitlines()[-1]


def test_health_waits_for_the_model_and_no_worker_outlives_the_main_process(tmp_path):
    (tmp_path / "order").write_text("load")
    with two_workers(tmp_path, "windowed", until="Listening") as server:
        assert {server.http.get("/health").json()["status"] for _ in range(8)} == {"starting"}
        assert server.metric("tachy_ready") == 0
        server.order("run")
        wait_until(lambda: server.http.get("/health").status_code == 200)
        hear_through_both_sockets(server)
        orphans = workers(server)
        server.process.kill()
        wait_until(lambda: all(map(has_ended, orphans)))


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_finishes_accepted_work_and_exits_with_0(tmp_path, wav, send, number):
    with (
        two_workers(tmp_path, "cached") as server,
        ThreadPoolExecutor(6) as pool,
        server.socket(LISTEN) as endless,
        server.begin_post("/v1/listen", len(wav)) as uploading,
    ):
        server.order("stall")
        requests, crew = [pool.submit(server.post, wav) for _ in range(6)], workers(server)
        endless.send(pcm16(beeps("golf")))
        wait_until(lambda: server.metric("tachy_open_requests") == 7)
        send(server.process.pid, number)
        wait_until(lambda: server.http.get("/health").json() == {"status": "draining"})
        server.order("run")
        assert [request.result().json()["text"] for request in requests] == [SENTENCE] * 6
        messages, close = read_to_close(endless)
        assert (final_text(messages), close.code) == ("golf", 1001)
        assert {server.post(wav).status_code for _ in range(8)} == {503}  # From the idle worker too.
        uploading.sendall(wav)
        assert uploading.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(20) == 0
        assert all(map(has_ended, crew))
        assert "Traceback" not in server.log()


def test_a_second_ctrl_c_stops_at_once(tmp_path, wav):
    with two_workers(tmp_path, "cached") as server, server.begin_post("/v1/listen", len(wav)):
        wait_until(lambda: server.metric("tachy_open_requests") == 1)
        crew = workers(server)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: server.http.get("/health").json() == {"status": "draining"})
        assert server.metric("tachy_ready") == 0
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
        wait_until(lambda: all(map(has_ended, crew)))
        assert "Traceback" not in server.log()


def test_a_worker_that_dies_while_starting_stops_the_server(tmp_path):
    (tmp_path / "order").write_text("load")
    with two_workers(tmp_path, "cached", until="Listening") as server:
        wait_until(lambda: len(workers(server)) == 2 and server.http.get("/health").status_code == 503)
        workers(server)[0].kill()
        assert server.process.wait(60) == 1
        assert "before it was ready" in server.log().splitlines()[-1]


def test_after_a_device_failure_everyone_is_answered_and_the_exit_is_not_0(tmp_path, wav):
    with (
        two_workers(tmp_path, "cached") as server,
        ThreadPoolExecutor(12) as pool,
        server.socket(LISTEN) as speaking,
        server.socket(REALTIME) as silent,
        server.begin_post("/v1/listen", len(wav)) as uploading,
    ):
        server.order("stall")
        requests = [pool.submit(server.post, wav) for _ in range(12)]
        speaking.send(pcm16(beeps(SENTENCE)))
        wait_until(lambda: server.metric("tachy_open_requests") == 13)
        server.order("fail")
        assert {request.result().json()["error"]["code"] for request in requests} == {"device_failed"}
        messages, close = read_to_close(speaking)
        assert (messages[-1].code, close.code) == ("device_failed", 1011)
        events, close = read_to_close(silent, realtime_event)
        assert (events[-1].error.code, close.code) == ("device_failed", 1011)
        assert uploading.recv(12) == b"HTTP/1.1 503"
        assert server.process.wait(20) == 1
        assert "illegal memory access" in server.log().splitlines()[-1]


@pytest.mark.parametrize(
    ("device", "cores", "count"), [("cpu", 64, 1), ("cuda:0", 2, 1), ("cuda:0", 12, 6), ("cuda:0", 64, 8)]
)
def test_the_default_number_of_workers(monkeypatch, device, cores, count):
    monkeypatch.setattr("tachy.system.threads.usable_cores", lambda: cores)
    assert default_workers(device) == count
