"""A worker: the app, over a recognizer whose model is in the main process.

It starts with SIGINT and SIGTERM blocked. They often go to a whole group, and the main process decides.
"""

import asyncio
import io
import itertools
import os
import socket
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from prometheus_client.registry import Collector

from tachy.api.shared_limits import Peers
from tachy.server.control import Assignment, Word
from tachy.server.figures import Total, snapshot
from tachy.server.remote.counters import Board, Count, Figure
from tachy.server.remote.recognizer import RemoteRecognizer
from tachy.server.single import Server, tune_interpreter

ORPHANED = 1
OBJECTS_BETWEEN_COLLECTIONS = 4000
"""Fewer than in a lone process: every worker holds its own garbage, and a pause here stops no device."""


class Crew(Peers):
    def __init__(self, control: Connection, board: Board, row: int) -> None:
        self.late = bool(board[Figure.READY])
        self._control, self._board, self._row = control, board, row
        self._sending = threading.Lock()
        self._numbers = itertools.count()
        self._questions: dict[int, Future[list[bytes]]] = {}

    @property
    def ready(self) -> bool:
        return bool(self._board[Figure.READY])

    def take_request(self, own_requests: int, limit: int) -> bool:
        return self._board.take(self._row, Count.REQUESTS, limit)

    def give_back_request(self) -> None:
        self._board.add(self._row, Count.REQUESTS, -1)

    async def figures(self, own: Collector) -> Collector:
        number, answer = next(self._numbers), Future[list[bytes]]()
        self._questions[number] = answer
        self.say(Word.ASK, number)
        return Total(await asyncio.wrap_future(answer))

    def say(self, word: Word, value: object = None) -> None:
        with self._sending, suppress(OSError):
            self._control.send((word, value))

    def follow_orders(self, server: "WorkerServer") -> None:
        """On a thread of its own. The process ends when the main one does."""
        try:
            while True:
                word, value = self._control.recv()
                if word is Word.STOP:
                    server.told_to_stop = server.should_exit = True
                elif word is Word.SURVEY:
                    self.say(Word.FIGURES, snapshot(server.service.metrics.registry, f"worker-{self._row}"))
                elif (answer := self._questions.pop(value[0])).set_running_or_notify_cancel():
                    answer.set_result(value[1])
        except (EOFError, OSError):
            os._exit(ORPHANED)


class WorkerServer(Server):
    def __init__(self, control: Connection, assignment: Assignment) -> None:
        self._board, self._row = Board(assignment.board), assignment.row
        self._board.add(self._row, Count.SERVING, 1)
        self.crew = Crew(control, self._board, self._row)
        link = socket.socket(fileno=assignment.link)
        super().__init__(
            assignment.settings,
            partial(RemoteRecognizer, link, self._board, self._row),
            socket.socket(fileno=assignment.listener),
        )
        self.told_to_stop = False
        self.service.peers = self.crew
        self.on_ready = self._report_ready

    async def drain(self) -> None:
        """It stays until all are done, so that the whole port answers 503 until then."""
        await self.service.drain()
        self._board.add(self._row, Count.SERVING, -1)
        # One that has lost its link, while the others go on, leaves to be replaced.
        while self.told_to_stop and self._board.total(Count.SERVING):
            await asyncio.sleep(0.05)

    def _report_ready(self) -> None:
        tune_interpreter(OBJECTS_BETWEEN_COLLECTIONS)
        self.crew.say(Word.READY)


def main() -> None:
    from tachy.cli.options import log_to_stderr

    log_to_stderr()
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(write_through=False)  # One write a line, or workers' lines would mix.
    control = Connection(int(sys.argv[1]))
    server = WorkerServer(control, control.recv())
    threading.Thread(
        target=server.crew.follow_orders, args=[server], name="tachy-orders", daemon=True
    ).start()
    server.run()


if __name__ == "__main__":
    main()
