"""Compiled kernels, kept between starts. A file that is missing or damaged only costs time."""

import contextlib
import uuid
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from tachy_engines import cache
from tachy_engines.cuda.nvrtc import KERNELS, compile_kernels


def kernel_file(key: Mapping[str, object]) -> Path:
    path = cache.entry_path(cache.cache_root() / cache.KERNELS, key)
    cache.mark_used(path)
    return path


def read_kernels(path: Path) -> bytes:
    try:
        stored = path.read_bytes()
    except OSError:
        return b""
    return stored[4:] if zlib.crc32(stored[4:]).to_bytes(4) == stored[:4] else b""


def write_kernels(path: Path, kernels: bytes) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_bytes(zlib.crc32(kernels).to_bytes(4) + kernels)
        partial.replace(path)


def own_kernels(files: Sequence[str], architecture: int, defines: Mapping[str, object]) -> bytes:
    """One cubin of these files in `kernels`."""
    source = "\n".join((KERNELS / name).read_text(encoding="utf-8") for name in files)
    path = kernel_file({"source": source, "architecture": architecture, "defines": defines})
    if not (cubin := read_kernels(path)):
        write_kernels(path, cubin := compile_kernels(source, architecture, defines))
    return cubin
