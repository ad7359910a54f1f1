"""Derived files, such as graphs and plans: built once, checked on use, rebuilt when in doubt."""

import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from tachy_engines.errors import TachyError

log = logging.getLogger("tachy")

CONTENTS = "contents.json"


def cache_root() -> Path:
    if chosen := os.environ.get("TACHY_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tachy"


def entry_path(root: Path, key: Mapping[str, object]) -> Path:
    return root / hashlib.sha256(_canonical(key).encode()).hexdigest()[:20]


def is_whole(entry: Path, key: Mapping[str, object]) -> bool:
    try:
        contents = json.loads((entry / CONTENTS).read_bytes())
        return _canonical(contents["key"]) == _canonical(key) and all(
            _checksum(entry / name) == checksum for name, checksum in contents["files"].items()
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def cached(root: Path, key: Mapping[str, object], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for `key`. Of several processes, one builds and the others wait."""
    entry = entry_path(root, key)
    if is_whole(entry, key):
        return entry
    try:
        root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(entry.with_suffix(".lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another process that is building %s", entry)
            held = lock.acquire()
        with held:
            if not is_whole(entry, key):
                _rebuild(entry, key, build)
    except OSError as error:
        raise TachyError(
            f"Cannot write to {root} ({error}). Make room there, or set TACHY_CACHE_DIR to another folder."
        ) from error
    return entry


def _rebuild(entry: Path, key: Mapping[str, object], build: Callable[[Path], None]) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    entry.mkdir()
    try:
        build(entry)
        # Written last: until it is there, the entry does not count.
        files = {file.name: _checksum(file) for file in sorted(entry.iterdir())}
        (entry / CONTENTS).write_text(json.dumps({"key": key, "files": files}, indent=1), encoding="utf-8")
    except BaseException:
        shutil.rmtree(entry, ignore_errors=True)
        raise


def _canonical(key: Mapping[str, object]) -> str:
    return json.dumps(key, sort_keys=True)


def _checksum(path: Path) -> int:
    checksum, block = 0, memoryview(bytearray(1 << 20))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(block):
            checksum = zlib.crc32(block[:size], checksum)
    return checksum
