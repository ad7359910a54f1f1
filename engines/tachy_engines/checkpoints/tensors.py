"""Weights that stay in their files until they are read."""

import json
import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tachy_engines.errors import ModelError

Stored = dict[str, NDArray[Any]]
"""Views of mapped files, with the files' own types and strides."""

DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "bfloat16", "I64": "<i8", "I32": "<i4"}


def stored_dtype(name: str) -> np.dtype[Any]:
    if name == "BF16":
        import ml_dtypes  # noqa: F401  It gives NumPy the type, and takes a second to import.
    return np.dtype(DTYPES[name])


class LazyWeights(Mapping[str, NDArray[np.float32]]):
    """Gives each stored tensor as contiguous float32, without a copy if it is stored so."""

    def __init__(self, stored: Mapping[str, NDArray[Any]]) -> None:
        self.stored = stored

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        tensor = np.require(self.stored[name], np.float32, ["C", "ALIGNED"]).view()
        tensor.flags.writeable = False
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


def refuse_lfs_pointer(path: Path, start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path.name} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def read_safetensors(path: Path) -> Stored:
    """The library checks the file; it cannot give views of it, nor bfloat16 to NumPy."""
    if path.stat().st_size == 0:
        raise ModelError(f"{path.name} is empty. Download or copy it again.")
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    refuse_lfs_pointer(path, data[:64])
    try:
        with safe_open(path, "numpy"):
            pass
    except SafetensorError as error:
        raise ModelError(
            f"{path.name} is damaged or cut short ({error}). Download or copy it again."
        ) from None
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    stored: Stored = {}
    for name, entry in header.items():
        if entry["dtype"] not in DTYPES:
            raise ModelError(f"{name} is stored as {entry['dtype']}. Use a checkpoint that is not quantised.")
        stored[name] = np.ndarray(
            entry["shape"], stored_dtype(entry["dtype"]), data, start + entry["data_offsets"][0]
        )
    return stored
