"""One file for each result, resumable."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path, PurePath

from tachy.batch.formats import SUFFIXES, Format, Outcome, render
from tachy.batch.inputs import STDIN, Item
from tachy.batch.ledger import START_OVER, Ledger
from tachy_engines.errors import OptionError

_MAX_STEM_BYTES = 200


class FileOutput:
    """`path` is a folder, or the one file of a single input. A result is done if its file is there."""

    def __init__(
        self,
        path: Path,
        items: Sequence[Item],
        format: Format,
        settings: Mapping[str, str],
        overwrite: bool,
        is_folder: bool,
    ) -> None:
        self._folder, self._format = path if is_folder else path.parent, format
        hidden = f".tachy-{format}" if is_folder else f".{path.name}.tachy"
        self._partial = self._folder / f"{hidden}.partial"
        self._ledger = Ledger(self._folder / hidden, path, settings, overwrite)
        try:
            done = {key: note for key, note in self._ledger.notes.items() if self._is_there(note.label)}
            kept = {key: note.label for key, note in done.items()}
            readable = [item for item in items if not item.problem]
            self._names = _names(readable, kept, SUFFIXES[format]) if is_folder else {items[0].key: path.name}
            for key, name in self._names.items():
                target = self._folder / name
                if key not in done and not overwrite and self._is_there(name) and target.stat().st_size:
                    raise OptionError(f"{target} exists, and is not the result of this input. {START_OVER}")
            self._ledger.begin(resuming=bool(done))
            self.pending = [
                item for item in items if not (item.key in done and done[item.key].holds_for(item))
            ]
            # Now, or after a kill an old result could pass for a new one.
            for name in filter(None, (self._names.get(item.key) for item in self.pending)):
                (self._folder / name).unlink(missing_ok=True)
        except BaseException:
            self._ledger.close()
            raise

    def write(self, item: Item, outcome: Outcome) -> None:
        if isinstance(outcome, str):
            return
        name = self._names[item.key]
        target = self._folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        self._partial.write_bytes(render(item, outcome, self._format))
        self._ledger.add(item, name)
        self._partial.replace(target)

    def finish(self) -> None:
        self._partial.unlink(missing_ok=True)

    def close(self) -> None:
        self._ledger.close()

    def _is_there(self, name: str) -> bool:
        return (self._folder / name).exists()


def _names(items: Sequence[Item], kept: Mapping[str, str], suffix: str) -> dict[str, str]:
    """talk.wav -> talk.srt. Namesakes keep what tells them apart: their folder, or else their type."""
    namesakes = defaultdict(list)
    for item in items:
        namesakes[_stem(item, _short_path(item)).casefold()].append(item)
    names, taken = {}, {name.casefold() for name in kept.values()}
    for group in namesakes.values():
        paths = [PurePath(os.path.abspath(item.name)) for item in group]  # noqa: PTH100
        folders = {path.parent for path in paths}
        common = os.path.commonpath(list(folders))
        types_differ = len({(path.parent, path.suffix) for path in paths}) > len(folders)
        for item, path in zip(group, paths, strict=True):
            stem = _stem(item, path.relative_to(common) if len(folders) > 1 else _short_path(item))
            stem += path.suffix[:16] if types_differ else ""
            choices = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
            names[item.key] = kept.get(item.key) or next(
                name for name in choices if name.casefold() not in taken
            )
            taken.add(names[item.key].casefold())
    return names


def _short_path(item: Item) -> PurePath:
    return PurePath(item.relative or ("stdin" if item.name == STDIN else PurePath(item.name).name))


def _stem(item: Item, path: PurePath) -> str:
    stem = path.stem.replace("\0", "").encode(errors="ignore")[:_MAX_STEM_BYTES].decode(errors="ignore")
    at = "" if item.offset is None else f"@{item.offset:.3f}".rstrip("0").rstrip(".")
    return str(path.parent / f"{stem.strip('.') or 'audio'}{at}")
