"""A server that runs out of descriptors, disk or memory says so with a 503, and recovers."""

from contextlib import ExitStack, contextmanager

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from support.recordings import plain
from support.servers import answer, process, wait_until
from support.sockets import LISTEN
from support.tones import SENTENCE, hush
from tachy.recognizer import Recognizer

pytestmark = pytest.mark.timeout(120)


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limited")
    arguments = ("-m", "support.serve_beeps", str(folder / "order"), "windowed", "serve", "--port", "0")
    with process(folder / "log", *arguments) as server:
        server.log = (folder / "log").read_text
        yield server


@contextmanager
def lowered(server, resource, value):
    child = psutil.Process(server.process.pid)
    soft, hard = child.rlimit(resource)
    child.rlimit(resource, (value, hard))
    try:
        yield
    finally:
        child.rlimit(resource, (soft, hard))


def test_without_descriptors_all_is_a_503_and_new_connections_wait(limited, wav):
    assert limited.http.get("/health").status_code == 200
    with ExitStack() as stack:
        early = stack.enter_context(limited.connect())
        wait_until(lambda: limited.metric("tachy_open_connections") == 2)
        with lowered(limited, psutil.RLIMIT_NOFILE, 3):
            for reply in (
                limited.post(wav),
                limited.post(wav + bytes(3 * 2**20)),
                limited.http.post("/v1/listen?keyterm=kilo", content=wav),
                limited.post(wav, numbers="digits"),
            ):
                assert (reply.status_code, reply.headers["retry-after"]) == (503, "1"), reply.text
            with pytest.raises(InvalidStatus, match="503"):
                limited.socket(LISTEN + "&keyterm=kilo", sock=early)
            late = stack.enter_context(limited.begin_post("/v1/listen?keyterm=kilo", len(wav)))
            wait_until(lambda: "New connections have to wait" in limited.log())
        late.sendall(wav)
        assert answer(late)[0] == 200
    assert limited.post(wav, numbers="digits").json()["text"] == SENTENCE
    assert "ulimit -n" in limited.log()
    assert "Traceback" not in limited.log()


def test_an_upload_that_cannot_be_stored_is_a_503(limited, wav):
    with lowered(limited, psutil.RLIMIT_FSIZE, 2**20):
        for seconds in (40, 80):  # In memory, and on disk.
            assert limited.post(plain(hush(seconds))).status_code == 503
        assert limited.post(wav).status_code == 200


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't start new thread")])
def test_no_memory_or_thread_is_a_503(server, wav, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Recognizer, "submit", fail)
    reply = server.post(wav)
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "out_of_resources")
