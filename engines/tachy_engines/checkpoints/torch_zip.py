"""A state dict in torch's zip format, read without torch and without running anything that it names."""

import hashlib
import io
import math
import pickle
import pickletools
import struct
import zipfile
import zlib
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tachy_engines.cache import remembered
from tachy_engines.checkpoints.tensors import Stored, stored_dtype
from tachy_engines.errors import ModelError

MAX_PICKLE_BYTES = 16 << 20
_STORAGE_TYPES = {
    "DoubleStorage": "F64",
    "FloatStorage": "F32",
    "HalfStorage": "F16",
    "BFloat16Storage": "BF16",
    "LongStorage": "I64",
    "IntStorage": "I32",
}


class _Tensor(NamedTuple):
    storage: tuple[str, str]
    """Its type and its key."""
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _StateDictUnpickler(pickle.Unpickler):
    """Builds inert records only. Its functions are made afresh, since a pickle can set their attributes."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _Tensor(storage, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _STORAGE_TYPES:
            return _STORAGE_TYPES[name]
        raise ModelError(
            f"Its weights call for {f'{module}.{name}'!r}, which is no plain tensor and was not run. "
            "If you trust the file, save it again with NeMo's save_to."
        )

    def persistent_load(self, saved: Any) -> tuple[str, str]:
        _, dtype, key, *_ = saved
        return dtype, key


def read_state_dict(file: IO[bytes], data: memoryview, source: Path) -> Stored:
    """`file` and `data` are the same bytes, from the file `source`. The tensors are views of `data`."""
    try:
        with zipfile.ZipFile(file) as archive:
            records = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        remembered("checksums", [source], lambda: _verify(data, list(records.values())))
        if "byteorder" in records and bytes(_record(data, records["byteorder"])) != b"little":
            raise ValueError("they are big-endian")
        tensors = _unpickle(_record(data, records["data.pkl"]))
        return {name: _view(name, tensor, data, records) for name, tensor in tensors.items()}
    except (ModelError, OSError):
        raise
    except Exception as error:  # Unpickling can raise nearly anything.
        raise ModelError(
            f"Its weights are damaged or not in torch's zip format ({type(error).__name__}: {error}). "
            "Download it again, or save it again with NeMo's save_to."
        ) from error


def _verify(data: memoryview, entries: list[zipfile.ZipInfo]) -> str:
    """Holds each record to its checksum, and gives a digest of them all."""
    stated = [entry.CRC for entry in entries]
    if any(stated):  # torch can be told to write none.
        if sum(entry.file_size for entry in entries) > len(data):
            raise ValueError("their records overlap")
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(zlib.crc32, [_record(data, entry) for entry in entries])
            for entry, checksum in zip(entries, found, strict=True):
                if checksum != entry.CRC:
                    raise ValueError(f"{entry.filename!r} does not match its checksum")
    return hashlib.sha256(repr(stated).encode()).hexdigest()


def _record(data: memoryview, entry: zipfile.ZipInfo) -> memoryview:
    if entry.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{entry.filename!r} is compressed")
    start = entry.header_offset + 30 + sum(struct.unpack_from("<HH", data, entry.header_offset + 26))
    return data[start : start + entry.file_size]


def _unpickle(record: memoryview) -> Any:
    if len(record) > MAX_PICKLE_BYTES:
        raise ValueError("their index is too large")
    for opcode, argument, _ in pickletools.genops(bytes(record)):
        # The unpickler would allocate a table as long as any index that it is given.
        if opcode.name.endswith("PUT") and int(argument or 0) > len(record):
            raise ValueError("their index is out of range")
    return _StateDictUnpickler(io.BytesIO(record)).load()


def _view(name: str, tensor: _Tensor, data: memoryview, records: dict[str, zipfile.ZipInfo]) -> NDArray[Any]:
    if not isinstance(name, str) or not isinstance(tensor, _Tensor):
        raise ValueError(f"{name!r} is not a tensor")
    dtype, storage = stored_dtype(tensor.storage[0]), _record(data, records[f"data/{tensor.storage[1]}"])
    size = dtype.itemsize
    # NumPy refuses a view that reaches outside its storage, but not one that repeats it without end.
    if math.prod(map(int, tensor.shape)) * size > len(storage):
        raise ValueError(f"{name!r} is larger than its storage")
    strides = [int(stride) * size for stride in tensor.strides]
    return np.ndarray(tensor.shape, dtype, storage, int(tensor.offset) * size, strides)
