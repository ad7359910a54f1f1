"""All results in one file, one a line, resumable."""

import codecs
import hashlib
import json
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tachy.batch.formats import Format, Outcome, render
from tachy.batch.inputs import Item
from tachy.batch.ledger import START_OVER, Ledger, Note
from tachy.batch.writing import replacing, writing
from tachy_engines.errors import OptionError

log = logging.getLogger("tachy")

_JSON_START = b'{"audio_filepath"'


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
        self._path, self._format, self._to_clear = path, format, overwrite
        self._ledger = Ledger(path.with_name(f".{path.name}.tachy"), path, settings, overwrite)
        try:
            wanted = {item.key: item for item in items}
            found = {} if overwrite or not path.exists() else self._read(wanted)
            others = [key for key in found if key not in wanted]
            if others and len(others) == len(found):
                raise OptionError(f"{path} holds the results of other inputs. {START_OVER}")
            if not overwrite:
                self._ledger.begin(resuming=bool(found))
            self._spans: dict[str, _Span] = {}
            for key, (note, span) in found.items():
                if key not in wanted or note.holds_for(wanted[key]):
                    self._spans[key] = span
                    if key not in self._ledger.notes:
                        self._ledger.add(wanted[key], note.label)
            self._order = [*others, *wanted]
            if found and max(span.start + span.size for _, span in found.values()) > path.stat().st_size:
                with path.open("ab") as file:
                    file.write(b"\n")
            self._size = 0 if overwrite else self._arrange()
            self._file = path.open("ab")
        except BaseException:
            self._ledger.close()
            raise
        if others:
            log.info("Kept %d results of inputs that this run does not list, at the top.", len(others))
        self.pending = [item for item in items if item.key not in self._spans]

    def write(self, item: Item, outcome: Outcome) -> None:
        line = render(item, outcome, self._format, one_line=True)
        with writing(self._path):
            if self._to_clear:
                self._file.truncate(0)
                self._ledger.begin(resuming=False)
                self._to_clear = False
            if not isinstance(outcome, str):
                name_label = _name_label(item.name, item.offset, round(outcome.duration, 3))
                self._ledger.add(item, name_label if self._format == "jsonl" else _text_label(line))
            self._file.write(line)
            self._file.flush()
        self._spans[item.key] = _Span(self._size, len(line))
        self._size += len(line)

    def finish(self) -> None:
        with writing(self._path):
            self._arrange()
            self._ledger.finish()

    def close(self) -> None:
        with writing(self._path), closing(self._ledger):
            self._file.close()

    def _claims(self, wanted: Mapping[str, Item]) -> dict[str, list[Note]]:
        """For each label, whole and loose, the inputs that a line may belong to. The likeliest is last."""
        noted = self._ledger.notes
        valid = [noted[key] for key, item in wanted.items() if key in noted and noted[key].holds_for(item)]
        others = [note for key, note in noted.items() if key not in wanted]
        stale = [note for key, note in noted.items() if key in wanted and not note.holds_for(wanted[key])]
        # A JSON line names its input, so it can do without a note.
        unnoted = [
            Note(key, item.stamp, _name_label(item.name, item.offset, None))
            for key, item in wanted.items()
            if key not in noted and self._format == "jsonl"
        ]
        claims = defaultdict(list)
        for note in reversed([*valid, *others, *stale, *unnoted]):
            for label in {note.label, _loose(note.label)}:
                claims[label].append(note)
        return claims

    def _read(self, wanted: Mapping[str, Item]) -> dict[str, tuple[Note, _Span]]:
        """A span includes its line end, also where the last line lacks one."""
        claims = self._claims(wanted)
        found: dict[str, tuple[Note, _Span]] = {}
        with self._path.open("rb") as file:
            start = file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
            for number, saved in enumerate(file, start=1):
                line = saved.removesuffix(b"\n") + b"\n"
                span, start = _Span(start, len(line)), start + len(line)
                label = _json_label(line) if self._format == "jsonl" else _text_label(line)
                if label is None:
                    continue
                if note := _take(claims, label, found):
                    found[note.key] = note._replace(label=label), span
                elif line.strip() and (saved == line or not self._is_cut_off(saved)):
                    raise OptionError(
                        f"{self._path}, line {number}: this run did not write that. {START_OVER}"
                    )
        return found

    def _is_cut_off(self, line: bytes) -> bool:
        """A last line with no line end was either cut off by a kill or saved so by an editor."""
        if self._ledger.unfinished:
            return True
        return _JSON_START.startswith(line[: len(_JSON_START)]) and not _json_record(line)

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
        with replacing(self._path, partial), self._path.open("rb") as old, partial.open("wb") as new:
            for key in self._spans:
                old.seek(before[key].start)
                new.write(old.read(before[key].size))
            new.flush()
            os.fsync(new.fileno())
            shutil.copymode(self._path, partial)
        return size


def _take(claims: Mapping[str, list[Note]], label: str, taken: Container[str]) -> Note | None:
    for notes in (claims.get(label), claims.get(_loose(label))):
        while notes:
            if (note := notes.pop()).key not in taken:
                return note
    return None


def _name_label(name: object, offset: object, duration: object) -> str:
    """The duration tells apart excerpts that start together. Other programs save 2.0 as 2."""
    return "|".join([str(name), *(str(number).removesuffix(".0") for number in (offset, duration))])


def _loose(label: str) -> str:
    """Without the duration, which is unknown once the ledger is deleted."""
    return label[: label.rfind("|") + 1] or label


def _text_label(line: bytes) -> str:
    return hashlib.blake2b(line, digest_size=8).hexdigest()


def _json_label(line: bytes) -> str | None:
    """None for a failure, and an empty label for a line that is no result."""
    record = _json_record(line)
    if "audio_filepath" in record and "words" in record:
        return _name_label(record["audio_filepath"], record.get("offset"), record.get("duration"))
    return None if "audio_filepath" in record and "error" in record else ""


def _json_record(line: bytes) -> dict[str, object]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
