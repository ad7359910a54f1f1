"""All results in one file, one a line, resumable."""

import hashlib
import json
import logging
import os
import shutil
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tachy.batch.formats import Format, Outcome, render
from tachy.batch.inputs import Item
from tachy.batch.ledger import START_OVER, Ledger, Note
from tachy_engines.errors import OptionError

log = logging.getLogger("tachy")


class _Span(NamedTuple):
    start: int
    size: int


class LineOutput:
    """The file itself is the record of what is done: a line that is deleted is made again.

    Failures are tried again on each run. New lines go at the end, and are put in order when the run is over.
    """

    def __init__(
        self, path: Path, items: Sequence[Item], format: Format, settings: Mapping[str, str], overwrite: bool
    ) -> None:
        self._path, self._format = path, format
        self._ledger = Ledger(path.with_name(f".{path.name}.tachy"), path, settings, overwrite)
        try:
            wanted = {item.key: item for item in items}
            found = {} if overwrite or not path.exists() else self._read(wanted)
            others = [key for key in found if key not in wanted]
            if others and len(others) == len(found):
                raise OptionError(f"{path} holds the results of other inputs. {START_OVER}")
            self._ledger.begin(resuming=bool(found))
            self._spans: dict[str, _Span] = {}
            for key, (note, span) in found.items():
                if key not in wanted or note.holds_for(wanted[key]):
                    self._spans[key] = span
                    if key not in self._ledger.notes:
                        self._ledger.add(wanted[key], note.label)
            self._order = [*others, *wanted]
            self._size = self._arrange()
            self._file = path.open("ab")
        except BaseException:
            self._ledger.close()
            raise
        if others:
            log.info("Kept %d results of inputs that this run does not list, at the top.", len(others))
        self.pending = [item for item in items if item.key not in self._spans]

    def write(self, item: Item, outcome: Outcome) -> None:
        line = render(item, outcome, self._format, one_line=True)
        if not isinstance(outcome, str):
            self._ledger.add(item, _name_label(item) if self._format == "jsonl" else _text_label(line))
        self._file.write(line)
        self._file.flush()
        self._spans[item.key] = _Span(self._size, len(line))
        self._size += len(line)

    def finish(self) -> None:
        self._arrange()

    def close(self) -> None:
        try:
            self._file.close()
        finally:
            self._ledger.close()

    def _claims(self, wanted: Mapping[str, Item]) -> defaultdict[str, deque[Note]]:
        """For each label, the inputs that a line with it may belong to. Those still valid go first."""
        noted = self._ledger.notes
        valid = [noted[key] for key, item in wanted.items() if key in noted and noted[key].holds_for(item)]
        others = [note for key, note in noted.items() if key not in wanted]
        stale = [note for key, note in noted.items() if key in wanted and not note.holds_for(wanted[key])]
        # A JSON line names its input, so it can do without a note.
        unnoted = [item for key, item in wanted.items() if key not in noted and self._format == "jsonl"]
        claims: defaultdict[str, deque[Note]] = defaultdict(deque)
        for note in (
            *valid,
            *others,
            *stale,
            *(Note(one.key, one.stamp, _name_label(one)) for one in unnoted),
        ):
            claims[note.label].append(note)
        return claims

    def _read(self, wanted: Mapping[str, Item]) -> dict[str, tuple[Note, _Span]]:
        notes = self._claims(wanted)
        found, start = {}, 0
        with self._path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                span, start = _Span(start, len(line)), start + len(line)
                torn = not line.endswith(b"\n")
                if torn and (self._ledger.notes or _is_cut_off_json(line)):
                    break
                label = _json_label(line) if self._format == "jsonl" else _text_label(line)
                if label is not None and notes[label]:
                    note = notes[label].popleft()
                    found[note.key] = note, span
                elif label is not None and line.strip():
                    raise OptionError(
                        f"{self._path}, line {number}: this run did not write that. {START_OVER}"
                    )
        return found

    def _arrange(self) -> int:
        """Leave just the known lines in the file, in order, and return its size."""
        before, self._spans, size = self._spans, {}, 0
        for key in self._order:
            if key in before:
                self._spans[key] = _Span(size, before[key].size)
                size += before[key].size
        if self._spans == before:
            with self._path.open("ab") as file:
                file.truncate(size)
            return size
        partial = self._path.with_name(f".{self._path.name}.partial")
        with self._path.open("rb") as old, partial.open("wb") as new:
            for key in self._spans:
                old.seek(before[key].start)
                new.write(old.read(before[key].size))
            new.flush()
            os.fsync(new.fileno())
        shutil.copymode(self._path, partial)
        partial.replace(self._path)
        return size


def _is_cut_off_json(line: bytes) -> bool:
    return line.startswith(b'{"audio_filepath"') and (b'"words"' in line or not line.endswith(b"}"))


def _name_label(item: Item) -> str:
    return f"{item.name}|{item.offset}"


def _text_label(line: bytes) -> str:
    return hashlib.blake2b(line, digest_size=8).hexdigest()


def _json_label(line: bytes) -> str | None:
    """None for a failure, and an empty label for a line that is no result."""
    try:
        record = json.loads(line)
        if "words" in record:
            return f"{record['audio_filepath']}|{record.get('offset')}"
        return None if "error" in record and "audio_filepath" in record else ""
    except (ValueError, TypeError, KeyError, AttributeError):
        return ""
