"""A browser lasts for one file: while it runs, its thread can start no event loop of its own."""

import threading

import pytest

from support.browser import chromium, visit
from support.proxy import proxy_to
from support.recordings import plain
from support.servers import running
from support.tones import SENTENCE, beeps


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server():
    with running(voiced=True) as address:
        yield address


@pytest.fixture
def proxy(server):
    with proxy_to(server) as proxy:
        yield proxy


@pytest.fixture
def page(browser, proxy):
    with visit(browser, proxy) as page:
        yield page


@pytest.fixture(scope="module")
def used_page(browser, server):
    """For tests that do not mind the transcripts of others. A load costs more than most of them."""
    with visit(browser, server) as page:
        yield page


@pytest.fixture(scope="session")
def talk():
    return plain(beeps(SENTENCE, 1.92, "<b>hotel</b> café", 3.0))


class Gate:
    """While it is shut, the model does only the batches that are let through."""

    def __init__(self):
        self._changed, self._allowed = threading.Condition(), float("inf")

    def let_through(self, batches):
        with self._changed:
            self._allowed = batches
            self._changed.notify_all()

    def shut(self):
        self.let_through(0)

    def open(self):
        self.let_through(float("inf"))

    def wait(self):
        with self._changed:
            self._changed.wait_for(lambda: self._allowed > 0)
            self._allowed -= 1


@pytest.fixture
def gate(server, monkeypatch):
    gate, step = Gate(), server.backend.step
    monkeypatch.setattr(server.backend, "step", lambda clips: gate.wait() or step(clips))
    yield gate
    gate.open()
