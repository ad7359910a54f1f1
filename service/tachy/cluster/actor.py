"""One replica of a batch run, as an actor of Ray Data."""

import os
import pickle
from typing import Any, NamedTuple

from tachy.audio import AudioError
from tachy.batch.transcribers import request_warnings, transcribe_files
from tachy.cluster.placement import Placement
from tachy.pipeline.request import RequestOptions
from tachy.text.transcript import Transcript
from tachy_engines.errors import TachyError


class Done(NamedTuple):
    results: list[Transcript | AudioError]
    warnings: tuple[str, ...]
    """Those that hold for the whole run."""


class BatchActor:
    """A row holds a pickled share, and is answered by a pickled `Done`, or an error that ends the run."""

    def __init__(self, placement: Placement, request: RequestOptions) -> None:
        self._request = request
        self._refusal: TachyError | None = None
        try:
            self._recognizer = placement.open()
            self._warnings = request_warnings(self._recognizer, request)
        except TachyError as error:  # Ray would bury it in its own.
            self._refusal = error

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        answers = [pickle.dumps(self._answer(bytes(share))) for share in batch["share"]]
        return {"number": batch["number"], "answer": answers}

    def _answer(self, share: bytes) -> Done | TachyError:
        if self._refusal:
            return self._refusal
        try:
            results = transcribe_files(self._recognizer, self._request, pickle.loads(share), self._warnings)
            return Done(list(results), self._warnings)
        except TachyError as error:
            if self._recognizer.scheduler.failure:
                os._exit(1)  # Only a new process gets a new CUDA context. Ray starts one, and tries again.
            return error
