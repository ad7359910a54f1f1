"""The command line's paths -> the recordings that they stand for."""

import logging
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

from tachy.audio import AudioError, AudioSource, Excerpt, read_audio
from tachy.batch import manifest
from tachy.batch.textfile import decode_text, encoding_of
from tachy.system.faults import machine_fault
from tachy_engines.errors import OptionError

log = logging.getLogger("tachy")

STDIN = "-"
_AUDIO_SUFFIX = re.compile(
    r"\.(wav|wave|w64|flac|mp3|m4[ab]|aac|og[ag]|opus|web[am]|amr|wma|aif[cf]?|au|caf|sph|mp4|mov|mk[av]|3gp)$",
    re.IGNORECASE,
)
_OTHER_SUFFIX = re.compile(r"\.(txt|jsonl?|md|[ct]sv|srt|vtt|lab|xml|ya?ml|jpe?g|png|pdf)$", re.IGNORECASE)
_STARTS_AS_MANIFEST = re.compile(r"\s*((\[\s*)?\{|#+\s)")  # AMR starts with "#!".


@dataclass(slots=True)
class Item:
    """One recording, or one problem in the place of a recording."""

    name: str
    """Its path, as results give it."""
    source: AudioSource | None
    problem: str | None = None
    entry: manifest.Entry | None = None
    place: str | None = None
    """Its manifest and line."""
    relative: str | None = None
    """Its path inside the folder that was given."""
    key: str = ""
    """Names it from run to run, from any working directory."""
    size: int = 0
    stamp: str | None = None
    """Changes when its file does. None if there is no such file."""

    @property
    def offset(self) -> float | None:
        return self.entry.offset if self.entry else None

    @property
    def described(self) -> str:
        text = f"{self.place} ({self.name})" if self.place and self.entry else self.place or self.name
        return text if text.isprintable() else repr(text)[1:-1]


def list_inputs(paths: Sequence[str]) -> list[Item]:
    if paths.count(STDIN) > 1:
        raise OptionError("Standard input can be read only once. Give - once.")
    items: list[Item] = []
    for path in paths:
        try:
            items += _items_of(path)
        except OptionError as error:
            items.append(Item(path, None, str(error)))
    return _identified(items)


def list_manifest(path: str) -> list[Item]:
    """Whatever its name. Raises `OptionError` if it is no manifest at all."""
    if path == STDIN:
        return _identified(_manifest_on_stdin())
    return _identified(_manifest_items(manifest.read_manifest(path), path))


def _items_of(path: str) -> list[Item]:
    if path == STDIN:
        head = getattr(_piped(), "peek", lambda size: b"")(64)
        text = head.decode(encoding_of(head) or "ascii", "replace")
        return _manifest_on_stdin() if _STARTS_AS_MANIFEST.match(text) else [Item(STDIN, _piped())]
    if path and os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises on a name that is too long)
        return _folder_items(path)
    if path.lower().endswith(manifest.SUFFIXES):
        return _manifest_items(manifest.read_manifest(path), path)
    return [Item(path, path)]


def piped_recording() -> list[Item]:
    """For raw samples, which may start as a manifest does."""
    return _identified([Item(STDIN, _piped())])


def stdin_is_piped() -> bool:
    return sys.stdin is not None and not sys.stdin.isatty()


def _piped() -> IO[bytes]:
    if not stdin_is_piped():
        raise OptionError("Nothing is piped to standard input. Pipe a file in, or give its path.")
    return sys.stdin.buffer


def _manifest_on_stdin() -> list[Item]:
    name = "standard input"
    return _manifest_items(manifest.parse_manifest(decode_text(_piped().read(), name), name, Path()), name)


def _manifest_items(entries: list[manifest.Entry | manifest.WrongLine], name: str) -> list[Item]:
    return [
        Item(entry.path, entry.source, entry=entry, place=f"{name}, line {entry.line}")
        if isinstance(entry, manifest.Entry)
        else Item(name, None, entry.problem, place=f"{name}, line {entry.line}")
        for entry in entries
    ]


def _folder_items(folder: str) -> list[Item]:
    items, skipped = [], 0
    for path, problem in _walk(folder, set()):
        if problem or _is_audio(path):
            items.append(
                Item(path, None if problem else path, problem, relative=path[len(folder) :].lstrip("/"))
            )
        else:
            skipped += 1
    if not items:
        raise OptionError("The folder holds no audio files. Check the path.")
    if skipped:
        log.info("Passed over %d other file%s in %s.", skipped, "s" * (skipped > 1), folder)
    return items


def _walk(folder: str, above: set[str]) -> Iterator[tuple[str, str | None]]:
    """Each file that is not hidden, with part2 before part10, or a folder and why it cannot be listed."""
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
    except OSError as error:
        if fault := machine_fault(error):
            raise fault from None
        yield folder, f"The folder cannot be listed: {error.strerror}."
        return
    for entry in sorted(entries, key=lambda entry: _natural_order(entry.name)):
        # `is_dir` and `is_file` raise on a link that cannot be followed.
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
            yield from _walk(entry.path, above | {real})
        elif entry.is_symlink() or entry.is_file():
            yield entry.path, None


def _natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split("([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _is_audio(path: str) -> bool:
    """A file named as audio counts even if it is broken, so that the user hears of it."""
    if _AUDIO_SUFFIX.search(path):
        return True
    if _OTHER_SUFFIX.search(PurePath(path).name):
        return False
    try:
        read_audio(Excerpt(path, 0, 0.01))
    except AudioError:
        return False
    return True


def _identified(items: list[Item]) -> list[Item]:
    seen: Counter[str] = Counter()
    for item in items:
        key = os.path.abspath(item.name)  # noqa: PTH100
        if item.entry and (item.entry.offset is not None or item.entry.duration):
            key += f"|{item.entry.offset}|{item.entry.duration}"
        seen[key] += 1
        item.key = f"{key}|{seen[key]}"
        if item.name == STDIN and not item.entry:
            item.stamp = os.urandom(8).hex()
            continue
        try:
            status = os.stat(item.name)  # noqa: PTH116
        except (OSError, ValueError):
            continue
        item.size = status.st_size
        # A pipe holds something else each time.
        regular = stat.S_ISREG(status.st_mode)
        item.stamp = f"{status.st_size}-{status.st_mtime_ns}" if regular else os.urandom(8).hex()
    return items
