"""New engines are compared with the fp32 graphs before they are trusted."""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tachy_engines.backend import Clip, Tokens
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.cpu.greedy import GreedySearch
from tachy_engines.cuda.plans import Plans
from tachy_engines.errors import ModelError
from tachy_engines.options import EngineOptions
from tachy_engines.progress import progress

if TYPE_CHECKING:
    from tachy_engines.cuda.backend import CudaBackend

CLIP = Path(__file__).parent / "check_clip.npy"
"""The sample clip as 16-bit samples."""
PASSED = "checked"
ENCODER_TOLERANCE = 0.05
"""Of the output's norm. Rounding to fp16 stays well under it, and an overflow goes far past."""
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
    clip = Clip(np.load(CLIP)[: backend.shapes[-1].samples] / np.float32(32768))
    with tempfile.TemporaryDirectory(dir=plans.work_folder()) as folder:
        (expected,) = CpuEncoder(plans.checkpoint, options, root=Path(folder)).encode([clip])
        search = GreedySearch(plans.checkpoint, options, root=Path(folder))
        step = backend.step([clip])
        (tokens,) = step.result()
        error = np.linalg.norm(backend.read_encoded(step, len(expected)) - expected) / np.linalg.norm(
            expected
        )
        if not isinstance(tokens, Tokens) or not np.isfinite(error):
            return "their numbers overflow"
        if error > ENCODER_TOLERANCE:
            return f"the encoder's output is off by {error:.0%}"

        # A near tie may go either way and change all that follows, so the engines' own path is scored.
        differences = np.abs(search.score(expected, tokens) - tokens.log_probs)
        if len(differences) and not differences.mean() <= LOG_PROB_TOLERANCE:
            return f"their log-probabilities are off by {differences.mean():.2f}"
        count = len(search.decode([expected], [None])[0].ids)
        if len(tokens.ids) < count / 4 - 2:
            return f"they give {len(tokens.ids)} tokens in place of {count}"
    return None
