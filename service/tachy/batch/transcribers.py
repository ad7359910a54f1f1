"""Sources of results for the batch runner, from a recognizer in this process."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from tachy.audio import SAMPLE_RATE, AudioError, AudioLimits, AudioSource, open_audio
from tachy.batch.runner import Results
from tachy.live.utterances import join_results
from tachy.pipeline.pipeline import Channels
from tachy.recognizer import Recognizer
from tachy.text.transcript import Transcript

log = logging.getLogger("tachy")

LIVE_FILES_AT_ONCE = 64


@dataclass(frozen=True)
class Task:
    """What is asked of every recording in a run."""

    boost: tuple[str, ...] = ()
    language: str | None = None
    channels: Channels = "mix"
    limits: AudioLimits = field(default_factory=AudioLimits)


def task_warnings(recognizer: Recognizer, task: Task) -> tuple[str, ...]:
    """The warnings that every transcript would repeat. Refuses a wrong task."""
    return recognizer.transcribe(np.zeros(0, np.float32), boost=task.boost, language=task.language).warnings


def check_task(recognizer: Recognizer, task: Task) -> tuple[str, ...]:
    """Refuse a wrong task, and log its warnings once."""
    warnings = task_warnings(recognizer, task)
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def whole_files(
    recognizer: Recognizer, task: Task, sources: Sequence[AudioSource], heard: Callable[[float], None]
) -> Results:
    common = check_task(recognizer, task)
    recognizer.scheduler.on_batch(lambda report: heard(report.samples / SAMPLE_RATE))
    yield from transcribe_files(recognizer, task, sources, common)


def transcribe_files(
    recognizer: Recognizer, task: Task, sources: Sequence[AudioSource], common: tuple[str, ...]
) -> Results:
    """The `common` warnings are left out of each transcript."""
    results = recognizer.transcribe_many(
        sources,
        boost=task.boost,
        language=task.language,
        channels=task.channels,
        limits=task.limits,
        return_errors=True,
    )
    with closing(results):
        for result in results:
            if common and isinstance(result, Transcript):
                result = replace(
                    result, warnings=tuple(text for text in result.warnings if text not in common)
                )
            yield result


def live_streams(
    recognizer: Recognizer, task: Task, sources: Sequence[AudioSource], heard: Callable[[float], None]
) -> Results:
    """Each recording goes through a live stream of its own, as fast as the model takes it."""
    check_task(recognizer, task)

    def listen(source: AudioSource) -> Transcript | AudioError:
        try:
            with (
                open_audio(source, task.limits) as audio,
                recognizer.stream(boost=task.boost, language=task.language, interim=False) as stream,
            ):
                for block in audio:
                    for start in range(0, len(block), SAMPLE_RATE):
                        stream.feed(second := block[start : start + SAMPLE_RATE])
                        heard(len(second) / SAMPLE_RATE)
                stream.finish()
                return replace(join_results(stream), duration=audio.seconds, warnings=tuple(audio.warnings))
        except AudioError as error:
            return error

    streams = min(recognizer.max_streams, LIVE_FILES_AT_ONCE)
    pool = ThreadPoolExecutor(streams, "tachy-live-file")
    under_way: deque[Future[Transcript | AudioError]] = deque()
    try:
        for source in sources:
            under_way.append(pool.submit(listen, source))
            if len(under_way) >= 4 * streams:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
