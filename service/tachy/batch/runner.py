"""Takes inputs through a source of results to an output."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import NamedTuple, cast

from tachy.audio import AudioError, AudioSource
from tachy.batch.formats import Outcome
from tachy.batch.inputs import Item
from tachy.batch.progress import Progress
from tachy.text.transcript import Transcript
from tachy_engines.progress import showing

log = logging.getLogger("tachy")

Results = Generator[Transcript | AudioError, None, None]
Sources = Sequence[AudioSource]
Heard = Callable[[float], None]
Transcriber = Callable[[Sources, Heard], Results]
"""Yields one result for each source, in order. It may tell the callback of seconds heard in the meantime."""


class Summary(NamedTuple):
    done: int
    failed: int
    audio_seconds: float
    wall_seconds: float


def no_results(sources: Sources, heard: Heard) -> Results:
    """For a run with nothing to transcribe, which needs no model."""
    yield from ()


def run_batch(
    items: Sequence[Item], transcriber: Transcriber, write: Callable[[Item, Outcome], None]
) -> Summary:
    """Calls `write` once for each item, in order. A failure is one line in the log, and the rest go on."""
    failed = 0
    sources = [cast(AudioSource, item.source) for item in items if not item.problem]
    progress = Progress(items)
    with showing(progress.status), closing(transcriber(sources, progress.hear)) as results:
        for item in items:
            result = item.problem or next(results)
            if isinstance(result, Transcript):
                for warning in result.warnings:
                    log.warning("%s: %s", item.described, warning)
                write(item, result)
                progress.advance(result.duration)
            else:
                log.error("%s: %s", item.described, result)
                write(item, str(result))
                progress.advance(0)
                failed += 1
        return Summary(len(items) - failed, failed, progress.audio_seconds, progress.wall_seconds)
