"""New engines are compared with the fp32 graphs before they are trusted."""

import contextlib
import logging
import tempfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Backend, BatchShape, Chunks, Clip, Samples, Step, Tokens
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.cpu.greedy import GreedySearch
from tachy_engines.cpu.live_encoder import CpuLiveEncoder
from tachy_engines.cuda.buckets import row_counts
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.runtime import WAY_OUT
from tachy_engines.errors import ModelError
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions
from tachy_engines.progress import progress

log = logging.getLogger("tachy")

CLIP = Path(__file__).parent / "check_clip.npy"
"""The sample clip as 16-bit samples."""
PASSED = "checked"
LIVE_PASSED = "checked-live"
"""Its own mark, as an older release gave the plain one to a live engine that it had not run."""
LIVE_SECONDS = 1.5
ENCODER_TOLERANCE = 0.15
"""Of the output's norm. A model can lose 5% to fp16 and still hear well; an overflow goes far past."""
LOG_PROB_TOLERANCE = 0.25

Encoded = NDArray[np.float32]


class CheckedBackend(Backend, Protocol):
    buckets: list[BatchShape]
    plan_files: dict[str, Path]

    def read_encoded(self, step: Any, frames: int, row: int = 0) -> Encoded: ...


def check_once(backend: CheckedBackend, plans: Plans, options: EngineOptions) -> None:
    # One plan may serve batches of several sizes, and a runtime may be wrong at just one of them.
    shapes = zlib.crc32(repr(backend.buckets).encode())
    mark_name = f"{LIVE_PASSED if backend.live else PASSED}-{shapes:08x}"
    marks = [plan.with_name(mark_name) for plan in backend.plan_files.values()]
    if all(mark.exists() for mark in marks):
        return
    with progress("Checking the engines against the fp32 graphs"):
        fault = _find_fault(backend, plans, replace(options, precision=None))
    if fault:
        remedy = "--precision fp32" if plans.precision == "fp16" else "--device cpu"
        raise ModelError(
            f"The {plans.precision} engines of {plans.checkpoint.name} disagree with its fp32 graphs on the "
            f"sample clip: {fault}. Use {remedy}, or another --batch-seconds. {WAY_OUT}"
        )
    for mark in marks:
        with contextlib.suppress(OSError):  # In a read-only folder the check is made at each start.
            mark.touch()


def _find_fault(backend: CheckedBackend, plans: Plans, options: EngineOptions) -> str | None:
    samples = np.load(CLIP) / np.float32(32768)
    whole = Clip(samples[: backend.shapes[-1].samples])
    with tempfile.TemporaryDirectory(dir=plans.work_folder()) as folder:
        encoder = CpuEncoder(plans.checkpoint, options, root=Path(folder))
        expected = cache(lambda length: encoder.encode([Clip(samples[:length])])[0])

        # Every shape has its own compiled kernels. The clip goes last, behind rows that call for the shape.
        for rows, length in backend.buckets:
            clip = Clip(samples[:length])
            if rows > 1 or len(clip.samples) == length:
                clips = [Clip(np.resize(samples, length))] * (rows - 1) + [clip]
                fault = _compare_encoders(backend, clips, expected(len(clip.samples)))
            else:
                fault = _compare_with_a_full_batch(backend, plans, Clip(np.resize(samples, length)))
            if fault:
                return fault
        encoded = expected(len(whole.samples))
        search = GreedySearch(plans.checkpoint, options, root=Path(folder))
        fault = _compare_encoders(backend, [whole], encoded) or _compare_searches(
            backend, whole, encoded, search
        )
        if fault or not backend.live:
            return fault
        encoder.close()
        one_slot = replace(backend.live, slots=1)
        live = CpuLiveEncoder(plans.checkpoint, one_slot, options, root=Path(folder))
        return _compare_live_encoders(backend, one_slot, live, samples)


def _compare_encoders(backend: CheckedBackend, clips: list[Clip], expected: Encoded) -> str | None:
    step = backend.step(clips)
    return difference("encoder", [_last_row(backend, step, len(expected))], [expected])


def _compare_with_a_full_batch(backend: CheckedBackend, plans: Plans, clip: Clip) -> str | None:
    """For a lone clip so long that the CPU would be slow to give its reference."""
    rows = next(shape.rows for shape in backend.shapes if shape.samples >= len(clip.samples))
    frames = plans.checkpoint.config.encoder.frames(len(clip.samples))
    return _compare_encoders(backend, [clip], _last_row(backend, backend.step([clip] * rows), frames))


def _compare_live_encoders(
    backend: CheckedBackend, layout: LiveLayout, reference: CpuLiveEncoder, samples: Samples
) -> str | None:
    """Several chunks in a row, so that the caches are read too, at each of the row counts."""
    count = max(2, round(LIVE_SECONDS * SAMPLE_RATE) // layout.chunk_samples)
    audio = np.resize(np.pad(samples, (layout.lead_samples, 0)), (count, layout.chunk_samples))

    def chunks(number: int, rows: int) -> Chunks:
        numbers, heard = np.full(rows, number), np.full(rows, 2 * audio.size)
        batch = np.tile(audio[number], (rows, 1))
        return Chunks(batch, np.arange(rows), numbers, heard, [None] * rows, [0] * rows)

    assert backend.live
    expected = [reference.encode(chunks(number, 1))[0] for number in range(count)]
    for rows in row_counts(min(backend.live_rows, backend.live.slots)):
        steps = (backend.step_live(chunks(number, rows)) for number in range(count))
        actual = [_last_row(backend, step, layout.chunk_frames) for step in steps]
        if fault := difference("live encoder", actual, expected):
            return fault
    return None


def _last_row(backend: CheckedBackend, step: Step, frames: int) -> Encoded:
    """The encoder's output there, or NaN if any row overflowed."""
    results = step.result()
    encoded = backend.read_encoded(step, frames, row=len(results) - 1)
    return encoded if all(isinstance(tokens, Tokens) for tokens in results) else np.full_like(encoded, np.nan)


def difference(engine: str, actual: list[Encoded], expected: list[Encoded]) -> str | None:
    reference = np.concatenate(expected)
    error = np.linalg.norm(np.concatenate(actual) - reference) / np.linalg.norm(reference)
    log.debug("The %s is off by %.1e", engine, error)
    if not np.isfinite(error):
        return "their numbers overflow"
    return f"the {engine}'s output is off by {error:.0%}" if error > ENCODER_TOLERANCE else None


def _compare_searches(
    backend: CheckedBackend, clip: Clip, encoded: Encoded, search: GreedySearch
) -> str | None:
    """A near tie may go either way and change all that follows, so the engines' own path is scored."""
    (tokens,) = backend.step([clip]).result()
    assert isinstance(tokens, Tokens)
    differences = np.abs(search.score(encoded, tokens) - tokens.log_probs)
    if len(differences) and not differences.mean() <= LOG_PROB_TOLERANCE:
        return f"their log-probabilities are off by {differences.mean():.2f}"
    count = len(search.decode([encoded], [None])[0].ids)
    return (
        f"they give {len(tokens.ids)} tokens in place of {count}" if len(tokens.ids) < count / 4 - 2 else None
    )
