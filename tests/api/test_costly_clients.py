"""The benchmark's costly clients, one at a time, at a server whose memory is capped."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support.servers import process, wait_until
from support.tones import SENTENCE

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from costly_clients import CLIENTS, MB, Target, opens_connections_and_never_finishes_a_head

pytestmark = pytest.mark.timeout(120)

SECONDS = 0.5
MOST_MB, CAP_MB = 100, 1000
"""Resident, and of address space, in which each new thread also takes its stack and arena."""


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    arguments = ("-m", "support.serve_beeps", str(folder / "order"), "cached", "serve", "--port", "0")
    options = "--api-key", "key", "--idle-seconds", "2"
    with process(folder / "log", *arguments, *options, MALLOC_ARENA_MAX="2") as server:
        server.http.headers.update({"authorization": "Bearer key", "connection": "close"})
        server.child, server.log = psutil.Process(server.process.pid), (folder / "log").read_text
        server.child.rlimit(psutil.RLIMIT_AS, (server.child.memory_info().vms + CAP_MB * MB,) * 2)
        yield server


async def for_a_while(client, target):
    with suppress(OSError, RuntimeError):
        await asyncio.wait_for(client(target), SECONDS)


@pytest.mark.parametrize(
    "client",
    [one for one in dict.fromkeys(CLIENTS) if one is not opens_connections_and_never_finishes_a_head],
)
def test_others_are_served_and_its_place_is_freed(capped, wav, client):
    before = peak = capped.child.memory_info().rss
    with ThreadPoolExecutor(2) as pool:
        costly = pool.submit(asyncio.run, for_a_while(client, Target(capped.http.base_url.port, "key")))
        time.sleep(SECONDS / 2)
        good = pool.submit(capped.post, wav)
        while not (costly.done() and good.done()):
            peak = max(peak, capped.child.memory_info().rss)
            time.sleep(0.005)
    costly.result()
    assert good.result().json()["text"] == SENTENCE
    assert peak - before < MOST_MB * MB
    wait_until(lambda: not capped.metric("tachy_open_requests") + capped.metric("tachy_open_streams"))
    assert "Traceback" not in capped.log()
