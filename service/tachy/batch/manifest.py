"""NeMo manifests: JSON objects, one a line or in an array."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tachy.audio import Excerpt
from tachy.audio.reader import ListedFile
from tachy.batch.textfile import read_text
from tachy_engines.errors import OptionError

SUFFIXES = (".jsonl", ".json", ".ndjson")
_PATH_KEYS = ("audio_filepath", "audio_filename", "audio_file")
_EXAMPLE = '{"audio_filepath": "a.wav", "text": "..."}'
_MAX_BROKEN_LINES = 200
_BETWEEN_OBJECTS = re.compile(r"(?:[\s,\[\]\u200b]+|(?:#|//|```).*)*")
_NEXT_OBJECT = re.compile(r"\n\s*\{")


@dataclass(frozen=True, slots=True)
class Entry:
    line: int
    path: str
    """Joined to the manifest's folder."""
    offset: float | None
    duration: float | None
    text: str | None
    language: str | None

    @property
    def source(self) -> Excerpt:
        if self.offset is None:
            return ListedFile(self.path, 0.0, self.duration)
        return Excerpt(self.path, self.offset, self.duration)


@dataclass(frozen=True, slots=True)
class WrongLine:
    line: int
    problem: str


def read_manifest(path: str | os.PathLike[str]) -> list[Entry | WrongLine]:
    return parse_manifest(read_text(path), os.fspath(path), Path(path).parent)


def parse_manifest(text: str, name: str, folder: Path) -> list[Entry | WrongLine]:
    entries: list[Entry | WrongLine] = []
    prefix = "" if folder == Path() else f"{folder}{os.sep}"
    for line, value in _objects(text, name):
        try:
            entries.append(value if isinstance(value, WrongLine) else _entry(line, value, prefix))
        except ValueError as error:
            entries.append(WrongLine(line, str(error)))
    if not entries:
        raise OptionError(f"{name} lists no recordings. Write one a line, as in {_EXAMPLE}.")
    return entries


def _objects(text: str, name: str) -> Iterator[tuple[int, dict[str, Any] | WrongLine]]:
    decoder = json.JSONDecoder(strict=False)
    position, line, counted, broken = 0, 1, 0, 0
    while (position := _BETWEEN_OBJECTS.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        problem = f"This is not a JSON object. Write it as {_EXAMPLE}."
        if text[position] == "{":
            try:
                value, position = decoder.raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large").removesuffix(" at").removesuffix(" starting")
                hint = "Double each backslash." if "escape" in cause else f"Write it as {_EXAMPLE}."
                problem = f"This is not valid JSON ({cause}). {hint}"
            else:
                yield line, value
                continue
        if (broken := broken + 1) > _MAX_BROKEN_LINES:
            raise OptionError(f"{name} has over {_MAX_BROKEN_LINES} broken lines. Line {line}: {problem}")
        yield line, WrongLine(line, problem)
        end = text.find("\n", position)
        if end > 0 and text[position:end].strip() == "{":  # An object over several lines.
            following = _NEXT_OBJECT.search(text, end)
            end = following.start() if following else -1
        position = len(text) if end < 0 else end


def common_language(entries: Iterable[Entry]) -> str | None:
    """The language, if every entry names the same one."""
    listed = {entry.language for entry in entries}
    return listed.pop() if len(listed) == 1 else None


def _entry(line: int, fields: dict[str, Any], prefix: str) -> Entry:
    fields = {key.strip().lower(): value for key, value in fields.items()}
    path = next((fields[key] for key in _PATH_KEYS if key in fields), None)
    if not isinstance(path, str) or not path.strip():
        raise ValueError(f'"audio_filepath" is missing, or is not a path. Write the line as {_EXAMPLE}.')
    text, language = fields.get("text"), fields.get("lang") or fields.get("language")
    if _is_nan(text):
        text = None
    if isinstance(text, bool | list | dict):
        raise ValueError('"text" is not a string. Put the transcript in double quotes.')
    # NeMo takes a duration of 0 for the rest of the file.
    offset, duration = _seconds(fields, "offset"), _seconds(fields, "duration") or None
    return Entry(
        line,
        _located(path, prefix),
        offset,
        duration,
        None if text is None else str(text),
        language if isinstance(language, str) else None,
    )


def _is_nan(value: object) -> bool:
    """What pandas has in an empty cell."""
    return isinstance(value, float) and math.isnan(value)


def _seconds(fields: dict[str, Any], key: str) -> float | None:
    value = fields.get(key)
    if value is None or value == "" or _is_nan(value):
        return None
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise ValueError(f'"{key}" is {value!r:.40}. Use seconds, zero or more, as in 12.5.')
    return seconds


def _located(path: str, prefix: str) -> str:
    """Strings, not `Path`s, as a manifest may have millions of lines."""

    def joined(path: str) -> str:
        return path if path.startswith(os.sep) or "://" in path else prefix + path

    tidied = os.path.expanduser(path.strip().replace("\\", "/"))  # noqa: PTH111
    if tidied != path and not os.path.exists(joined(path)):  # noqa: PTH110
        return joined(tidied)
    return joined(path)
