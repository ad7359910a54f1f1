"""The main process: it holds the device, keeps its workers alive, and takes the signals."""

import logging
import signal
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import wait
from types import FrameType

from tachy.api.service import CLOSE_SECONDS, close_what_opened
from tachy.api.settings import ServerSettings
from tachy.recognizer import Recognizer
from tachy.server.control import Word
from tachy.server.remote.counters import Board, Count, Figure
from tachy.server.remote.host import Host
from tachy.server.single import tune_interpreter
from tachy.server.sockets import announce, listen_together, raise_open_file_limit, url_of
from tachy.server.survey import Survey
from tachy.server.worker_handle import STOP_SIGNALS, Child
from tachy_engines.errors import TachyError

log = logging.getLogger("tachy")

TICK_SECONDS = 0.05
"""How soon a signal, the opened model or its failure is noticed."""


def serve(
    settings: ServerSettings, open_recognizer: Callable[[], Recognizer], workers: int
) -> BaseException | None:
    """Serve until a signal or a failure, which is returned. A failure to open the model is raised."""
    raise_open_file_limit()
    supervisor = Supervisor(settings, listen_together(settings, workers))
    announce(settings, supervisor.url)
    handlers = {number: signal.signal(number, supervisor.on_signal) for number in STOP_SIGNALS}
    try:
        return supervisor.run(open_recognizer)
    finally:
        supervisor.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Supervisor:
    def __init__(self, settings: ServerSettings, listeners: list[socket.socket]) -> None:
        self.url = url_of(settings, listeners[0])
        # Held here too, so that a dead worker's share of new connections waits for its replacement.
        self._settings, self._listeners = settings, listeners
        self._board = Board.create(len(listeners))
        self._children: list[Child] = []
        self._survey = Survey()
        self._opening: Future[Recognizer] = Future()
        self._host: Host | None = None
        self._failure: BaseException | None = None
        self._signalled = self._forced = self._stopping = False

    def on_signal(self, number: int, _: FrameType | None) -> None:
        self._forced = self._signalled and number == signal.SIGINT
        self._signalled = True

    def run(self, open_recognizer: Callable[[], Recognizer]) -> BaseException | None:
        for row in range(len(self._listeners)):
            self._start(row)
        threading.Thread(target=self._open, args=[open_recognizer], name="tachy-open", daemon=True).start()
        while self._children and not self._forced:
            readable = wait([child.control for child in self._children], TICK_SECONDS)
            self._watch_the_model()
            if (self._signalled or self._failure) and not self._stopping:
                self._stop()
            for child in [child for child in self._children if child.control in readable]:
                self._hear(child)
            self._survey.advance(self._children)
        if self._opening.done() and (error := self._opening.exception()):
            raise error
        return self._failure

    def close(self) -> None:
        for child in self._children:
            child.process.kill()
            child.bury()
        if self._host is None:
            self._opening.add_done_callback(close_what_opened)
            return
        self._host.close()
        closing = threading.Thread(target=self._opening.result().close, name="tachy-close", daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)

    def _open(self, open_recognizer: Callable[[], Recognizer]) -> None:
        try:
            self._opening.set_result(open_recognizer())
        except BaseException as error:
            self._opening.set_exception(error)

    def _start(self, row: int) -> None:
        child = Child(self._settings, row, self._listeners[row], self._board)
        self._children.append(child)
        if self._host:
            self._host.attach(child.link, row)

    def _watch_the_model(self) -> None:
        if self._host:
            self._failure = self._failure or self._host.scheduler.failure
        elif self._opening.done() and not self._stopping:
            self._failure = self._failure or self._opening.exception()
            if not self._failure:
                self._host = Host(self._opening.result(), self._board)
                tune_interpreter()
                for child in self._children:
                    self._host.attach(child.link, child.row)

    def _stop(self) -> None:
        self._stopping = True
        counts = self._board.total(Count.REQUESTS), self._board.total(Count.STREAMS)
        log.info("Stopping, with %d requests and %d streams open", *counts)
        for listener in self._listeners:
            listener.close()
        for child in self._children:
            child.tell(Word.STOP)

    def _hear(self, child: Child) -> None:
        try:
            word, value = child.control.recv()
        except (EOFError, OSError):
            self._after_the_end_of(child)
            return
        if word is Word.READY:
            child.ready = True
            self._announce_once_all_are_ready()
        elif word is Word.FIGURES:
            child.figures, child.surveyed = value, False
        elif word is Word.ASK:
            if self._host:
                self._host.publish_memory()
            self._survey.ask(child, value)

    def _announce_once_all_are_ready(self) -> None:
        if self._board[Figure.READY] or self._stopping or not all(child.ready for child in self._children):
            return
        self._board[Figure.READY] = 1
        recognizer = self._opening.result()
        name, devices = recognizer.checkpoint.name, ", ".join(recognizer.scheduler.devices)
        log.info("Ready at %s with %s on %s, and %d workers", self.url, name, devices, len(self._children))

    def _after_the_end_of(self, child: Child) -> None:
        status = child.bury()
        self._children.remove(child)
        self._survey.retire(child)
        if self._host:
            self._host.detach(child.row)
        child.link.close()
        self._board.clear(child.row)
        how = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
        event = f"Worker {child.row} (process {child.process.pid}) {how}"
        if self._stopping:
            if status:
                self._failure = self._failure or TachyError(f"{event} while it finished its work.")
        elif child.ready:
            log.warning("%s, and its connections were lost. Starting another.", event)
            self._start(child.row)
        else:  # Another would most likely go the same way.
            self._failure = self._failure or TachyError(f"{event} before it was ready.")
