"""The bytes of one recording, wherever they came from, in the forms that the decoders take."""

import io
import os
import stat
import tempfile
from typing import IO

from tachy.audio.errors import AudioError, AudioLimits
from tachy.system.faults import no_temporary_space

HEAD_BYTES = 4096
_SPOOL_IN_MEMORY_BYTES = 16 << 20


class Encoded:
    """Seekable bytes. Each system call gives up the GIL, so the common cases make very few."""

    head: bytes
    """The first bytes, which tell the format."""

    def size(self) -> int:
        raise NotImplementedError

    def descriptor(self) -> int:
        """A descriptor at the first byte, which the caller must close."""
        raise NotImplementedError

    def file(self) -> IO[bytes]:
        """A file at the first byte, which the caller must close."""
        return os.fdopen(self.descriptor(), "rb")

    def close(self) -> None:
        pass


class _InMemory(Encoded):
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.head = data[:HEAD_BYTES]

    def size(self) -> int:
        return len(self._data)

    def descriptor(self) -> int:
        descriptor = _anonymous_file()
        try:
            written, view = 0, memoryview(self._data)
            while written < len(view):
                written += os.pwrite(descriptor, view[written:], written)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def file(self) -> IO[bytes]:
        return io.BytesIO(self._data)


class _Named(Encoded):
    def __init__(self, path: str, descriptor: int, head: bytes) -> None:
        self._path = path
        self._unused: int | None = descriptor
        self.head = head

    def size(self) -> int:
        return os.stat(self._path if self._unused is None else self._unused).st_size  # noqa: PTH116

    def descriptor(self) -> int:
        descriptor, self._unused = self._unused, None
        return os.open(self._path, os.O_RDONLY) if descriptor is None else descriptor

    def close(self) -> None:
        if self._unused is not None:
            os.close(self.descriptor())


class _Nameless(Encoded):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.head = os.pread(descriptor, HEAD_BYTES, 0)

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def descriptor(self) -> int:
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return os.dup(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)


def from_bytes(data: bytes | bytearray | memoryview) -> Encoded:
    return _InMemory(bytes(data))


def from_path(path: str, limits: AudioLimits) -> Encoded:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        remedy = "Download it first: tachy fetches no URLs." if "://" in path else "Check the path."
        raise AudioError(f"There is no such file. {remedy}") from None
    except ValueError:
        raise AudioError("The path has a character that no file name can have.") from None
    try:
        return _Named(path, descriptor, os.pread(descriptor, HEAD_BYTES, 0))
    except IsADirectoryError:
        os.close(descriptor)
        raise AudioError("This is a folder. Give the path of an audio file.") from None
    except OSError:  # A pipe cannot be read at a position.
        with os.fdopen(descriptor, "rb") as pipe:
            return _spool(pipe, limits)


def from_file(file: IO[bytes], limits: AudioLimits) -> Encoded:
    """What is left of `file`, which stays open."""
    if isinstance(file, io.TextIOBase):
        raise AudioError('The file is open as text. Open it with mode "rb".')
    # Not any object with a descriptor will do: that of a gzip file holds other bytes.
    if isinstance(getattr(file, "raw", file), io.FileIO):
        whole = stat.S_ISREG(os.fstat(file.fileno()).st_mode) and file.tell() == 0
        if whole:
            file.seek(0, os.SEEK_END)  # Flushes its buffer, and leaves it as a read would.
            return _Nameless(os.dup(file.fileno()))
    return _spool(file, limits)


def _spool(file: IO[bytes], limits: AudioLimits) -> Encoded:
    """An M4A keeps its index at the end, so a pipe must be read whole before it is decoded."""
    chunks: list[bytes] = []
    size = 0
    while size <= _SPOOL_IN_MEMORY_BYTES:
        chunk = file.read(1 << 20)
        if not chunk:
            return _InMemory(b"".join(chunks))
        chunks.append(chunk)
        limits.check_bytes(size := size + len(chunk))
    spool = _temporary_file()
    try:
        _append(spool, chunks)
        while chunk := file.read(1 << 20):
            limits.check_bytes(size := size + len(chunk))
            _append(spool, [chunk])
        return _Nameless(spool)
    except BaseException:
        os.close(spool)
        raise


def _append(descriptor: int, chunks: list[bytes]) -> None:
    try:
        with os.fdopen(descriptor, "wb", closefd=False) as file:
            file.writelines(chunks)
    except OSError as error:
        raise no_temporary_space(error) from None


def _anonymous_file() -> int:
    return os.memfd_create("tachy-audio") if hasattr(os, "memfd_create") else _temporary_file()


def _temporary_file() -> int:
    try:
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())
    except OSError as error:
        raise no_temporary_space(error) from None
