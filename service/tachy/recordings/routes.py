"""The one way in for a recording. Its routes differ only in how samples reach a hearing."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from math import inf

import numpy as np

from tachy.audio import AudioSource, Excerpt
from tachy.audio.cutting import Piece
from tachy.audio.process_pool import Decoded
from tachy.audio.silence import mean_square
from tachy.pipeline.pipeline import Pipeline
from tachy.pipeline.request import PreparedRequest
from tachy.recordings.job import Job, OnWords, Phase
from tachy.recordings.reading import Offer, Reading
from tachy.scheduler import Priority
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

_FLOAT32 = np.dtype(np.float32)


def start_job(
    pipeline: Pipeline,
    source: AudioSource,
    request: PreparedRequest,
    priority: Priority | None,
    on_news: Callable[[Job], object],
    on_words: OnWords | None = None,
    offer: Offer | None = None,
) -> Job:
    """An array that the model can take as it is goes at once. One of many files goes to a decoding
    process. Anything else, and whatever such a process turns down, goes to the reader threads. They
    make the `offer` once they know the recording's length.

    Without a `priority`, a recording that fits one clip goes ahead of longer ones.
    """
    job = Job(pipeline, request, on_news, on_words)
    plain = request.compiled and not request.separate
    if plain and isinstance(source, np.ndarray) and (power := _power_if_ready(job, source)) is not None:
        _send_whole(job, source, power, priority)
    elif (
        plain
        and priority is Priority.BULK
        and isinstance(source, str | os.PathLike | Excerpt)
        and (decoding := pipeline.decoders.offer(source, request.open_audio))
    ):
        job.load, job.on_end = (Phase.DECODING, 1), decoding.cancel
        decoding.add_done_callback(partial(_after_decoding, job, source, offer))
    else:
        Reading(job, source, priority, offer).start()
    return job


def _power_if_ready(job: Job, array: Samples) -> float | None:
    """The mean square of an array that needs no converting, repairing or cutting."""
    options = job.request.options
    if (
        array.dtype == _FLOAT32
        and not options.track
        and array.ndim == 1
        and array.flags.c_contiguous
        and len(array) <= (options.limits.max_seconds or inf) * SAMPLE_RATE
        and len(array) <= job.pipeline.scheduler.max_clip_samples
        and (power := mean_square(array)) <= 1
    ):
        return power
    return None


def _send_whole(job: Job, samples: Samples, power: float, priority: Priority | None) -> None:
    job.load = (Phase.HEARING, len(samples))
    try:
        hearing = job.add_channel(job.announce)
        hearing.add(Piece(0, samples), Priority.SHORT if priority is None else priority, True, power)
    except Exception as error:
        job.fail(error)


def _after_decoding(
    job: Job, source: AudioSource, offer: Offer | None, decoding: Future[Decoded | None]
) -> None:
    if job.outcome is not None:
        return
    job.on_end = None  # It would keep the samples.
    if decoded := decoding.result():
        _send_whole(job, *decoded, Priority.BULK)
    else:
        job.load = (Phase.READING, 1)
        Reading(job, source, Priority.BULK, offer).start()
    job.announce()
