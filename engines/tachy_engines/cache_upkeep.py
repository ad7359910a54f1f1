"""What the cache holds, and removing what is stale or unused. Only names that tachy gives are touched."""

import contextlib
import fcntl
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tachy_engines import cache
from tachy_engines.graphs import GRAPH_VERSION
from tachy_engines.plan_folder import PLANS

DAY = 24 * 3600
ABANDONED_SECONDS = 3600
"""A release that does not lock the cache may still be writing a temporary file that is younger."""

_ENTRY = re.compile(r"[0-9a-f]{20}")
_LOCK = re.compile(r"[0-9a-f]{20}\.lock")
_TENSOR = re.compile(r"[0-9a-f]{32}\.(tensor|onnx|[0-9a-f]{32})")
_PARTIAL_KERNELS = re.compile(r"[0-9a-f]{20}\.[0-9a-f]{32}")
_FINGERPRINT = re.compile(r"[0-9a-f]{64}")
_WORK_FOLDER = re.compile(r"tmp[a-z0-9_]{8}")
_IN_WORK_FOLDER = re.compile(rf"[0-9a-f]{{20}}(\.lock)?|{cache.GRAPHS}|{cache.TENSORS}")


@dataclass(frozen=True)
class Item:
    """A file or a folder that is removed as one."""

    path: Path
    kind: str
    used: float
    size: int
    model: str = ""
    stale: str = ""
    """Why this tachy will never use it."""
    shared: Mapping[Path, int] = field(default_factory=dict)
    """The files outside it that it needs, with their sizes."""


def survey(root: Path) -> list[Item]:
    entries = [*_entries(root / cache.GRAPHS, "CPU"), *_entries(root / PLANS, "GPU")]
    items = [*entries, *_kernels(root, entries), *_leftovers(root)]
    items += [_plain(path, "checksums") for path in _named(root / cache.FINGERPRINTS, _FINGERPRINT)]
    return items + _unneeded_tensors(root, entries)


def bytes_of(items: list[Item]) -> int:
    """A file that several of them share counts once."""
    shared = {file: size for item in items for file, size in item.shared.items()}
    return sum(item.size for item in items) + sum(shared.values())


def prune(root: Path, days: float, *, dry_run: bool = False) -> list[Item]:
    """Remove what is stale or was last used more than `days` ago. Gives just what that frees."""
    if not root.is_dir():
        return []
    with contextlib.ExitStack() as locks:
        locks.enter_context(
            cache.locked(root, fcntl.LOCK_EX, "Waiting for a process that is loading a model.")
        )
        items, oldest = survey(root), time.time() - days * DAY
        going = [item for item in items if (item.stale or item.used <= oldest) and not _being_built(item)]
        gone = {item.path for item in going}
        needed = {file for item in items if item.path not in gone for file in item.shared}
        going = [
            replace(item, shared={f: item.shared[f] for f in item.shared.keys() - needed}) for item in going
        ]
        if not dry_run:
            for item in going:
                _remove(item)
            for lock in (*_named(root / cache.GRAPHS, _LOCK), *_named(root / PLANS, _LOCK)):
                if not lock.with_suffix("").exists() and not _held(lock):
                    lock.unlink(missing_ok=True)
    return going


def _remove(item: Item) -> None:
    if item.path.is_dir():
        (item.path / cache.CONTENTS).unlink(missing_ok=True)  # From here on it does not count.
        shutil.rmtree(item.path)
    else:
        item.path.unlink(missing_ok=True)
    for file in item.shared:
        file.unlink(missing_ok=True)


def _being_built(item: Item) -> bool:
    """By a release that locks only the entry."""
    return _held(item.path.with_suffix(".lock"))


def _held(lock: Path) -> bool:
    try:
        if lock.is_file():
            with cache.locked(lock, fcntl.LOCK_EX, None):
                pass
    except BlockingIOError:
        return True
    return False


def _named(folder: Path, pattern: re.Pattern[str], *, folders: bool = False) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [p for p in paths if pattern.fullmatch(p.name) and not p.is_symlink() and p.is_dir() == folders]


def _size(path: Path) -> int:
    try:
        return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    except OSError:  # Another process is at work there.
        return 0


def _plain(path: Path, kind: str, stale: str = "") -> Item:
    try:
        return Item(path, kind, path.stat().st_mtime, _size(path), stale=stale)
    except FileNotFoundError:  # Another process has just renamed it.
        return Item(path, kind, time.time(), 0, stale=stale)


def _entries(folder: Path, device: str) -> Iterator[Item]:
    for path in _named(folder, _ENTRY, folders=True):
        try:
            yield _entry(path, device)
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            if path.with_suffix(".lock").is_file():
                yield _plain(path, f"{device} files", "unfinished")


def _entry(path: Path, device: str) -> Item:
    contents = cache.read_contents(path)
    key, files = contents["key"], cache.listed_files(path.absolute(), contents)
    tensors = path.parents[1] / cache.TENSORS
    shared = {tensors / f.name for f in files if f.parent.name == cache.TENSORS and _TENSOR.fullmatch(f.name)}
    stale = "" if all(map(Path.is_file, files)) else "damaged"
    if key["graphs"] < GRAPH_VERSION or (device == "CPU" and contents.get("version", 1) < cache.VERSION):
        stale = "from an older tachy"
    kind = f"{key.get('precision', 'fp32')} " + (f"plans, {key['gpu']}" if device == "GPU" else "graphs, CPU")
    model = str(contents.get("model") or f"weights {key['weights'][:12]}")
    used = (path / cache.CONTENTS).stat().st_mtime
    return Item(path, kind, used, _size(path), model, stale, {file: _size(file) for file in shared})


def _kernels(root: Path, entries: list[Item]) -> Iterator[Item]:
    """A file's name is all that tells its version, so it is stale if a stale plan would have used it."""
    folder, stale = root / cache.KERNELS, {}
    for entry in entries:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if (key := cache.read_contents(entry.path)["key"])["graphs"] < GRAPH_VERSION:
                stale[cache.entry_path(folder, {**key, "weights": None})] = entry.stale
    for path in _named(folder, _ENTRY):
        yield _plain(path, "GPU kernels", stale.get(path, ""))


def _leftovers(root: Path) -> Iterator[Item]:
    """Of processes that were killed."""
    paths = _named(root / cache.KERNELS, _PARTIAL_KERNELS)
    for folder in _named(root / PLANS, _WORK_FOLDER, folders=True):
        with contextlib.suppress(OSError):
            if all(_IN_WORK_FOLDER.fullmatch(path.name) for path in folder.iterdir()):
                paths.append(folder)
    for path in paths:
        if (item := _plain(path, "GPU files", "unfinished")).used < time.time() - ABANDONED_SECONDS:
            yield item


def _unneeded_tensors(root: Path, entries: list[Item]) -> list[Item]:
    needed = {file for entry in entries for file in entry.shared}
    paths = _named(root / cache.TENSORS, _TENSOR)
    return [_plain(path, "CPU files", "unfinished") for path in paths if path not in needed]
