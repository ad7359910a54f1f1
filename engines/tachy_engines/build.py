"""A model folder that comes with its plans."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tachy_engines.cache import CONTENTS, TENSOR_SUFFIX, TENSORS, listed_files, read_contents
from tachy_engines.checkpoints.checkpoint import Checkpoint, HubModel
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.chunk_size import with_chunk_size
from tachy_engines.cuda.backend import CudaBackend
from tachy_engines.cuda.runtime import RUNTIME
from tachy_engines.options import EngineOptions
from tachy_engines.plan_folder import PLANS, describe_build
from tachy_engines.speakers import carry_head


def build_folder(checkpoint: Checkpoint, index: int, options: EngineOptions, folder: Path) -> None:
    """The weights go in too, so that the folder still works where its plans are stale, and on a CPU."""
    chunked = with_chunk_size(checkpoint, options.chunk_ms)
    if checkpoint.folder is None or checkpoint.folder.resolve() != folder.resolve():
        base = None if isinstance(checkpoint.base, HubModel) else checkpoint.base
        save_folder(replace(checkpoint, base=base), folder)
        carry_head(checkpoint, folder)
    with closing(CudaBackend(chunked, index, options, folder / PLANS)) as backend:
        entries = {name: plan.parent.name for name, plan in backend.plan_files.items()}
        facts: dict[str, object] = {"runtime": RUNTIME, "gpu": backend.gpu.name, "plans": entries}
        batch_seconds = backend.encoder.batch_frames * checkpoint.config.frame_seconds
    describe_build(
        folder, replace(options, precision=options.precision or "fp16", batch_seconds=batch_seconds), facts
    )
    for entry in (folder / PLANS).iterdir():
        if entry.suffix == ".lock":
            entry.unlink(missing_ok=True)
        elif (entry / CONTENTS).is_file() and entry.name not in entries.values():
            shutil.rmtree(entry)
    kept = [folder / PLANS / name for name in entries.values()]
    needed = {file.name for entry in kept for file in listed_files(entry, read_contents(entry))}
    for tensor in (folder / PLANS / TENSORS).glob(f"*{TENSOR_SUFFIX}"):
        if tensor.name not in needed:
            tensor.unlink()
