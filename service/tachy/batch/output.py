"""Where results go: standard output, one file, or a folder."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tachy.batch.file_output import FileOutput
from tachy.batch.formats import SUFFIXES, Format, Outcome, render
from tachy.batch.inputs import Item
from tachy.batch.line_output import LineOutput
from tachy.batch.writing import StandardOutput, home_expanded, writing
from tachy_engines.errors import OptionError


class Output(Protocol):
    pending: list[Item]
    """The inputs that have no result yet, in order."""

    def write(self, item: Item, outcome: Outcome) -> None:
        """Called for each of `pending`, in order. The result then survives a kill.

        `--overwrite` acts at the first call, so that a run that cannot start costs no results.
        """

    def finish(self) -> None:
        """Called once all of them are written."""

    def close(self) -> None: ...


class StreamOutput:
    """Standard output, or a pipe or device at `path`. Neither can be resumed."""

    def __init__(self, path: Path | None, items: Sequence[Item], format: Format) -> None:
        self.pending = list(items)
        self._format, self._name = format, str(path)
        self._file = path.open("wb") if path else StandardOutput()
        self._on_terminal = path is None and sys.stdout.isatty()

    def write(self, item: Item, outcome: Outcome) -> None:
        several, failed = len(self.pending) > 1, isinstance(outcome, str)
        if failed and self._format != "jsonl" and (not several or self._on_terminal):
            return
        data = render(item, outcome, self._format, one_line=several and not self._on_terminal)
        if self._on_terminal:
            # Through `print`, which a progress bar makes room for.
            name = f"{item.described}: "
            print(name * (several and self._format == "text") + data.decode(), end="", flush=True)
        elif isinstance(self._file, StandardOutput):
            self._file.write(data)
        else:
            with writing(self._name):
                self._file.write(data)
                self._file.flush()

    def finish(self) -> None:
        pass

    def close(self) -> None:
        if not isinstance(self._file, StandardOutput):
            with writing(self._name):
                self._file.close()


def format_of(output: str | None) -> Format:
    """The format that an output's name implies."""
    suffix = Path(output or "").suffix.lower()
    if suffix in (".json", ".ndjson"):
        return "jsonl"
    return next((format for format, known in SUFFIXES.items() if suffix == known), "text")


def open_output(
    output: str | None,
    items: Sequence[Item],
    format: Format,
    settings: Mapping[str, str],
    overwrite: bool,
    given: Iterable[str] = (),
) -> Output:
    """`settings` are what results depend on, by the names that the user knows them by.

    The paths that were `given` as inputs are never written to.
    """
    subtitles, several = format in ("srt", "vtt"), len(items) > 1
    path = home_expanded(output) if output and output not in ("-", "/dev/stdout") else None
    with writing(str(output)):
        is_stream = path is None or (path.exists() and not path.is_file() and not path.is_dir())
        is_folder = path is not None and (path.is_dir() or str(output).endswith(os.sep))
        if subtitles and several and not is_folder:
            if path is None or path.exists() or path.suffix.lower() in SUFFIXES.values():
                raise OptionError("Subtitles need a file for each recording. Give a folder as --output.")
            is_folder = True
        if path is None or is_stream:
            return StreamOutput(path, items, format)
        path, inputs = _real(path), {_real(one) for one in given}
        if not is_folder and (path in inputs or _is_a_recording(path, items)):
            raise OptionError(f"{output} is an input. Choose another --output.")
        settings = {**settings, "--format": format}
        (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
        # A conversation as text has a line or a paragraph for each turn.
        conversation = settings.get("--channels") == "separate" or "--speakers" in settings
        turns = format == "text" and not several and conversation
        if is_folder or subtitles or turns:
            return FileOutput(path, items, format, settings, overwrite, is_folder, inputs)
        return LineOutput(path, items, format, settings, overwrite)


def _real(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this takes a link that loops."""
    return Path(os.path.realpath(path))


def _is_a_recording(path: Path, items: Sequence[Item]) -> bool:
    size = path.stat().st_size if path.exists() else None
    return any(item.stamp and item.size == size and _real(item.name) == path for item in items)
