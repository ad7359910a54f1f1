"""New engines are compared with the fp32 graphs before they are trusted."""

import contextlib
import logging
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Clip, Tokens
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.cpu.greedy import GreedySearch
from tachy_engines.cuda.plans import Plans
from tachy_engines.errors import ModelError
from tachy_engines.options import EngineOptions
from tachy_engines.progress import progress

if TYPE_CHECKING:
    from tachy_engines.cuda.backend import CudaBackend

log = logging.getLogger("tachy")

CLIP = Path(__file__).parent / "check_clip.npy"
"""The sample clip as 16-bit samples."""
PASSED = "checked"
ENCODER_TOLERANCE = 0.15
"""Of the output's norm. A model can lose 5% to fp16 and still hear well; an overflow goes far past."""
LOG_PROB_TOLERANCE = 0.25


def check_once(backend: "CudaBackend", plans: Plans, options: EngineOptions) -> None:
    marks = [plan.with_name(PASSED) for plan in backend.plan_files.values()]
    if all(mark.exists() for mark in marks):
        return
    with progress("Checking the engines against the fp32 graphs"):
        fault = _find_fault(backend, plans, replace(options, precision=None))
    if fault:
        remedy = "--precision fp32" if plans.precision == "fp16" else "--device cpu"
        raise ModelError(
            f"The {plans.precision} engines of {plans.checkpoint.name} disagree with its fp32 graphs on the "
            f"sample clip: {fault}. Use {remedy}."
        )
    for mark in marks:
        with contextlib.suppress(OSError):  # In a read-only folder the check is made at each start.
            mark.touch()


def _find_fault(backend: "CudaBackend", plans: Plans, options: EngineOptions) -> str | None:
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
                if fault := _compare_encoders(backend, clips, expected(len(clip.samples))):
                    return fault
        encoded = expected(len(whole.samples))
        return _compare_encoders(backend, [whole], encoded) or _compare_searches(
            backend, whole, encoded, GreedySearch(plans.checkpoint, options, root=Path(folder))
        )


def _compare_encoders(backend: "CudaBackend", clips: list[Clip], expected: NDArray[np.float32]) -> str | None:
    step = backend.step(clips)
    finite = all(isinstance(tokens, Tokens) for tokens in step.result())
    actual = backend.read_encoded(step, len(expected), row=len(clips) - 1)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    log.debug("%d x %d samples: the encoder is off by %.1e", len(clips), len(clips[0].samples), error)
    if not finite or not np.isfinite(error):
        return "their numbers overflow"
    return f"the encoder's output is off by {error:.0%}" if error > ENCODER_TOLERANCE else None


def _compare_searches(
    backend: "CudaBackend", clip: Clip, encoded: NDArray[np.float32], search: GreedySearch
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
