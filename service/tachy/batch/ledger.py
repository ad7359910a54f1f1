"""The hidden file beside an output that says which input each result came from.

It is JSON lines, and only ever appended to. The first holds the version and the run's settings. Each later
one is written just before its result, so a result counts as done only if it is also found in the output.
A `null` says that the results before it were written whole.
"""

import fcntl
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tachy.batch.inputs import Item
from tachy_engines.errors import OptionError

VERSION = 1
START_OVER = "Choose another --output, or add --overwrite to start over."


class Note(NamedTuple):
    key: str
    stamp: str | None
    label: str
    """Finds the result in the output."""

    def holds_for(self, item: Item) -> bool:
        """A result stays valid if its input is deleted, but not if it is changed."""
        return item.stamp is None or item.stamp == self.stamp


class Ledger:
    def __init__(self, path: Path, output: Path, settings: Mapping[str, str], overwrite: bool) -> None:
        self._output, self._settings = output, dict(settings)
        self._earlier_settings: dict[str, str] = {}
        self.notes: dict[str, Note] = {}
        """The latest for each input, oldest first."""
        self.unfinished = False
        """The last result may be cut off."""
        self._file = path.open("a+b")
        try:
            self._lock()
            if not overwrite:
                self._read(path)
        except BaseException:
            self._file.close()
            raise

    def begin(self, resuming: bool) -> None:
        """Go on with the earlier run, which must have had the same settings, or forget it."""
        if resuming and self._earlier_settings:
            earlier, now = self._earlier_settings, self._settings
            changed = [name for name in now | earlier if now.get(name) != earlier.get(name)]
            if changed:
                raise OptionError(
                    f"{self._output} was made with another {' and '.join(changed)}. {START_OVER}"
                )
            return
        self.notes.clear()
        self._file.truncate(0)
        self._append({"version": VERSION, "settings": self._settings})

    def add(self, item: Item, label: str) -> None:
        self._append(Note(item.key, item.stamp, label))
        self.unfinished = True

    def finish(self) -> None:
        if self.unfinished:
            self._append(None)
            self.unfinished = False

    def close(self) -> None:
        self._file.close()

    def _append(self, value: object) -> None:
        self._file.write(json.dumps(value).encode() + b"\n")
        self._file.flush()

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OptionError(
                f"Another run is writing {self._output}. Wait for it, or choose another --output."
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks.

    def _recall(self, value: Any) -> None:
        self.unfinished = value is not None
        if self.unfinished:
            note = Note(*value)
            self.notes.pop(note.key, None)
            self.notes[note.key] = note

    def _read(self, path: Path) -> None:
        self._file.seek(0)
        end = 0
        for line in self._file:
            if not line.endswith(b"\n"):
                break  # The run was killed while it wrote this.
            try:
                value = json.loads(line)
                if end:
                    self._recall(value)
                elif (version := value["version"]) == VERSION:
                    self._earlier_settings = dict(value["settings"])
            except (ValueError, TypeError, KeyError):
                raise OptionError(f"{path} is damaged, so the run cannot resume. {START_OVER}") from None
            if version != VERSION:
                raise OptionError(
                    f"{self._output} was begun by a newer tachy. Upgrade tachy. Or: {START_OVER}"
                )
            end += len(line)
        self._file.truncate(end)
