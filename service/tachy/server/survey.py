"""Gathering every process's figures for the worker that was asked for /metrics."""

import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, ProcessCollector

from tachy.server.control import Word
from tachy.server.figures import lasting, snapshot
from tachy.server.worker_handle import Child

PATIENCE_SECONDS = 2.0
"""A worker that takes longer is counted with its last figures."""


class Survey:
    """Questions that come during a round wait for the next, so that no answer is older than its question."""

    def __init__(self) -> None:
        self._own = CollectorRegistry()
        ProcessCollector(registry=self._own)
        self._of_the_dead = lasting([])
        self._waiting: list[tuple[Child, int]] = []
        self._asking: list[tuple[Child, int]] = []
        self._awaited: list[Child] = []
        self._deadline = 0.0

    def ask(self, child: Child, number: int) -> None:
        self._waiting.append((child, number))

    def retire(self, child: Child) -> None:
        child.surveyed = False
        if child.figures:
            self._of_the_dead = lasting([self._of_the_dead, child.figures])

    def advance(self, children: Collection[Child]) -> None:
        if self._asking:
            if time.monotonic() < self._deadline and any(child.surveyed for child in self._awaited):
                return
            self._answer(children)
        if self._waiting:
            self._asking, self._waiting = self._waiting, []
            self._deadline = time.monotonic() + PATIENCE_SECONDS
            askers = {child for child, _ in self._asking}
            self._awaited = [one for one in children if (one.ready or one in askers) and not one.surveyed]
            for child in self._awaited:
                child.surveyed = True
                child.tell(Word.SURVEY)

    def _answer(self, children: Collection[Child]) -> None:
        own = snapshot(self._own, "main")
        for asker, number in self._asking:
            in_order = sorted(children, key=lambda child: child is not asker)
            theirs = [child.figures for child in in_order if child.figures]
            asker.tell(Word.ANSWER, (number, [own, *theirs, self._of_the_dead]))
        self._asking = []
