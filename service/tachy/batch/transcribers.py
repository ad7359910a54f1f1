"""Sources of results for the batch runner, from a recognizer in this process."""

import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np

from tachy.audio import SAMPLE_RATE, AudioError, AudioSource
from tachy.audio.errors import ModelOverflow
from tachy.batch.runner import Heard, Results, Sources
from tachy.live.results import join_results
from tachy.pipeline.request import RequestOptions
from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy.text.languages import ModelLanguages
from tachy.text.transcript import Transcript, detecting_language, with_warnings
from tachy_engines.errors import ModelError

log = logging.getLogger("tachy")

LIVE_FILES_AT_ONCE = 64


def request_warnings(recognizer: Recognizer, request: RequestOptions) -> tuple[str, ...]:
    """The warnings that every transcript would repeat. Refuses wrong options."""
    return recognizer.transcribe(np.zeros(0, np.float32), options=request, track=None).warnings


def check_request(recognizer: Recognizer, request: RequestOptions) -> tuple[str, ...]:
    """Refuse wrong options, and log their warnings once."""
    warnings = request_warnings(recognizer, request)
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def whole_files(recognizer: Recognizer, request: RequestOptions, sources: Sources, heard: Heard) -> Results:
    common = check_request(recognizer, request)
    assert isinstance(recognizer.scheduler, Scheduler)
    recognizer.scheduler.on_batch(lambda report: heard(report.samples / SAMPLE_RATE))
    yield from transcribe_files(recognizer, request, sources, common)


def transcribe_files(
    recognizer: Recognizer, request: RequestOptions, sources: Sources, common: tuple[str, ...]
) -> Results:
    """The `common` warnings are left out of each transcript."""
    with closing(recognizer.transcribe_many(sources, options=request, return_errors=True)) as results:
        for result in results:
            if common and isinstance(result, Transcript):
                result = with_warnings(result, tuple(text for text in result.warnings if text not in common))
            yield result


def live_streams(recognizer: Recognizer, request: RequestOptions, sources: Sources, heard: Heard) -> Results:
    """Each recording goes through a live stream of its own, as fast as the model takes it."""
    common = check_request(recognizer, request)
    languages = ModelLanguages(recognizer.checkpoint).codes

    def listen(source: AudioSource) -> Transcript | AudioError:
        try:
            with (
                request.audio_opener()(source) as audio,
                recognizer.stream(options=request, interim=False) as stream,
            ):
                for block in audio:
                    for start in range(0, len(block), SAMPLE_RATE):
                        stream.feed(second := block[start : start + SAMPLE_RATE])
                        heard(len(second) / SAMPLE_RATE)
                stream.finish()
                transcript = join_results(stream)
                warnings = (*audio.warnings, *(text for text in stream.warnings if text not in common))
                return detecting_language(
                    replace(transcript, duration=audio.seconds, warnings=warnings), languages
                )
        except AudioError as error:
            return error
        except ModelError as error:  # A live slot's own failure.
            return ModelOverflow(*error.args)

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
