"""Derived files, such as graphs and plans: built once, checked on use, rebuilt when in doubt."""

import contextlib
import errno
import fcntl
import hashlib
import json
import logging
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tachy_engines.errors import TachyError

log = logging.getLogger("tachy")

CONTENTS = "contents.json"
VERSION = 2
"""Of an entry's contents. Version 1 did not say so, and shared no files."""
GRAPHS, TENSORS, KERNELS, FINGERPRINTS = "graphs", "tensors", "kernels", "fingerprints"
TENSOR_SUFFIX = ".tensor"
REMEMBERED_BYTES = 16 << 20
"""Files that are smaller together are read through at every use."""
SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
"""These say nothing of a file."""

Build = Callable[[Path], Iterable[Path] | None]
"""Fills an entry's folder, and may name files from `share` that the entry needs too."""


def cache_root() -> Path:
    if chosen := os.environ.get("TACHY_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tachy"


@contextlib.contextmanager
def cache_in_use() -> Iterator[None]:
    """Pruning waits for this. Once a file is open or mapped, its removal does no harm."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # Nobody prunes a cache that cannot be made or locked.
            cache_root().mkdir(parents=True, exist_ok=True)
            held.enter_context(locked(cache_root(), fcntl.LOCK_SH, "Waiting for the cache to be pruned."))
        yield


@contextlib.contextmanager
def locked(path: Path, mode: int, waiting: str | None) -> Iterator[None]:
    """Logs `waiting` if it has to wait. Without that message, it raises BlockingIOError instead."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if waiting is None:
                raise
            log.info("%s", waiting)
            fcntl.flock(descriptor, mode)
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child would keep it otherwise.
    finally:
        os.close(descriptor)


def mark_used(path: Path) -> None:
    """Pruning goes by this time."""
    with contextlib.suppress(OSError):
        os.utime(path)


def entry_path(root: Path, key: Mapping[str, object]) -> Path:
    return root / hashlib.sha256(_canonical(key).encode()).hexdigest()[:20]


def read_contents(entry: Path) -> dict[str, Any]:
    return json.loads((entry / CONTENTS).read_bytes())


def listed_files(entry: Path, contents: Mapping[str, Any]) -> list[Path]:
    """The entry's own files and those that it shares."""
    return [Path(os.path.normpath(entry / name)) for name in contents["files"]]


def is_whole(entry: Path, key: Mapping[str, object]) -> bool:
    try:
        contents = read_contents(entry)
        if _canonical(contents["key"]) != _canonical(key):
            return False
        files = listed_files(entry, contents)
        found = remembered(CONTENTS, files, lambda: _digest(_checksums(files)))
        return found == _digest(list(contents["files"].values()))
    except OSError as error:
        if error.errno in SHORTAGES:
            raise
        return False
    except (ValueError, KeyError, TypeError, AttributeError):
        return False


def cached(root: Path, key: Mapping[str, object], build: Build, model: str | None = None) -> Path:
    """The folder that `build` fills for `key`. Of several processes, one builds and the others wait.

    `model` is the name that `tachy cache` shows for it.
    """
    entry = entry_path(root, key)
    with cache_in_use():
        if is_whole(entry, key):
            mark_used(entry / CONTENTS)
            return entry
        try:
            root.mkdir(parents=True, exist_ok=True)
            waiting = f"Waiting for another process that is building {entry}"
            with locked(entry.with_suffix(".lock"), fcntl.LOCK_EX, waiting):
                if not is_whole(entry, key):
                    _rebuild(entry, key, build, model)
        except OSError as error:
            if error.errno in SHORTAGES:
                raise
            raise TachyError(
                f"Cannot write to {root} ({error}). Make room there with `tachy cache prune`, "
                "or set TACHY_CACHE_DIR to another folder."
            ) from error
    return entry


def share(folder: Path, data: bytes | memoryview, suffix: str) -> Path:
    """A file of these bytes that is named by them, so that all entries that need them use one copy."""
    path = folder / (hashlib.sha256(data).hexdigest()[:32] + suffix)
    with contextlib.suppress(FileNotFoundError):
        if path.stat().st_size == len(data) and _checksum(path) == zlib.crc32(data):
            return path
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(data)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remembered(subject: str, files: Sequence[Path], digest: Callable[[], str]) -> str:
    """A SHA-256 in hex that depends only on `subject` and `files`, and is known until one of them changes."""
    states = [file.stat() for file in files]
    if sum(state.st_size for state in states) < REMEMBERED_BYTES:
        return digest()
    identities = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in states]
    key = hashlib.sha256(repr((subject, identities)).encode())
    memo = cache_root() / FINGERPRINTS / key.hexdigest()
    with contextlib.suppress(OSError, ValueError):
        if len(known := bytes.fromhex(memo.read_text())) == key.digest_size:
            mark_used(memo)
            return known.hex()
    found = digest()
    with contextlib.suppress(OSError):  # A read-only cache only costs time.
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(found)
    return found


def _rebuild(entry: Path, key: Mapping[str, object], build: Build, model: str | None) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    entry.mkdir()
    try:
        shared = build(entry) or ()
        files = sorted({*entry.iterdir(), *shared})
        checksums = _checksums(files)
        remembered(CONTENTS, files, lambda: _digest(checksums))
        listed = dict(zip((os.path.relpath(file, entry) for file in files), checksums, strict=True))
        contents = {"version": VERSION, "model": model, "key": key, "files": listed}
        # Written last: until it is there, the entry does not count.
        (entry / CONTENTS).write_text(json.dumps(contents, indent=1), encoding="utf-8")
    except BaseException:
        shutil.rmtree(entry, ignore_errors=True)
        raise


def _canonical(key: Mapping[str, object]) -> str:
    return json.dumps(key, sort_keys=True)


def _digest(checksums: list[int]) -> str:
    return hashlib.sha256(repr(checksums).encode()).hexdigest()


def _checksums(files: Sequence[Path]) -> list[int]:
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1), "tachy-checksums") as pool:
        return list(pool.map(_checksum, files))


def _checksum(path: Path) -> int:
    checksum, block = 0, memoryview(bytearray(1 << 20))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(block):
            checksum = zlib.crc32(block[:size], checksum)
    return checksum
