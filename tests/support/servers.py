"""Real servers on loopback, and the stock clients pointed at them."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPResponse
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from support.tones import BeepBackend
from tachy.api.settings import read_settings
from tachy.server.single import Server

TRANSCRIPTIONS = "/v1/audio/transcriptions"


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


class Address:
    def __init__(self, url):
        self.url, self.ws = url, url.replace("http", "ws", 1)
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)

    def post(self, audio, headers=None, **fields):
        return self.http.post(TRANSCRIPTIONS, files={"file": ("a.wav", audio)}, data=fields, headers=headers)

    def openai(self, key="any"):
        from openai import OpenAI

        return OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, timeout=60)

    def deepgram(self, key="any"):
        from deepgram import DeepgramClient, DeepgramClientEnvironment

        places = DeepgramClientEnvironment(
            base=self.url, production=self.ws, agent=self.ws, agent_rest=self.url
        )
        return DeepgramClient(api_key=key, environment=places, httpx_client=self.http)

    def socket(self, path, **options):
        from websockets.sync.client import connect

        return connect(self.ws + path, proxy=None, close_timeout=1, **options)

    def connect(self):
        return socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), timeout=20)

    def begin_post(self, path, length, *headers):
        """A connection on which only a request's head has been sent."""
        connection = self.connect()
        lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {length}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode())
        return connection

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def running(
    open_recognizer=None, *, cached=False, prompts=None, voiced=False, max_streams=64, wait=True, **settings
):
    """A server on a thread of this process. By default it reads beeps."""
    backend = BeepBackend(cached, prompts, voiced=voiced)
    server = Server(
        read_settings(port=0, **settings), open_recognizer or (lambda: backend.recognizer(max_streams))
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    address = Address(server.url)
    address.backend, address.service, address.server = backend, server.service, server
    try:
        wait_until(lambda: server.started and (not wait or server.service.settled.is_set()), 300)
        if wait and server.service.failure:
            raise server.service.failure
        yield address
    finally:
        backend.running.set()
        address.http.close()
        server.should_exit = True
        thread.join(30)
        assert not thread.is_alive()


@contextmanager
def process(log_path, *arguments, until="Ready", **variables):
    """A server in a process of its own, once it is ready. `arguments` are Python's."""
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))} | variables
    with log_path.open("w") as log:
        child = subprocess.Popen(
            [sys.executable, *arguments], stdout=log, stderr=log, env=environment, process_group=0
        )
    try:

        def ready():
            assert child.poll() is None, log_path.read_text()
            return re.search(rf"{until} at ([^\s,]+)", log_path.read_text())

        address = Address(wait_until(ready, 300)[1])
        address.process = child
        with address.http:
            yield address
    finally:
        child.kill()
        child.wait()


def answer(connection):
    """The status and the body of the next answer on a bare connection."""
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, reply.read().decode()


def wait_for_close(connection):
    """What comes first is dropped. The connection's timeout fails the test."""
    with suppress(ConnectionResetError):
        while connection.recv(2**16):
            pass
