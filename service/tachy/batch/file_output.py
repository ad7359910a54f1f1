"""One file for each result, resumable."""

import os
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import count
from pathlib import Path, PurePath

from tachy.batch.formats import SUFFIXES, Format, Outcome, render
from tachy.batch.inputs import STDIN, Item
from tachy.batch.ledger import START_OVER, Ledger
from tachy.batch.writing import replacing, writing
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
        inputs: Container[Path],
    ) -> None:
        self._path, self._folder, self._format = path, path if is_folder else path.parent, format
        self._hidden = f".tachy-{format}" if is_folder else f".{path.name}.tachy"
        self._ledger = Ledger(self._folder / self._hidden, path, settings, overwrite)
        try:
            # Once a result is deleted, its name may pass to another input.
            owners = {note.label: note for note in self._ledger.notes.values()}
            done = {note.key: note for name, note in owners.items() if self._is_there(name)}
            kept = {key: note.label for key, note in done.items()}
            readable = [item for item in items if not item.problem]
            self._names = _names(readable, kept, SUFFIXES[format]) if is_folder else {items[0].key: path.name}
            for key, name in self._names.items():
                target = self._folder / name
                if target in inputs:
                    raise OptionError(f"{target} is an input. Choose another --output.")
                if key not in done and not overwrite and self._is_there(name) and target.stat().st_size:
                    raise OptionError(f"{target} exists, and is not the result of this input. {START_OVER}")
            self.pending = [
                item for item in items if not (item.key in done and done[item.key].holds_for(item))
            ]
            self._resuming, self._begun = bool(done), False
            if not overwrite:
                self._begin()
        except BaseException:
            self._ledger.close()
            raise

    def write(self, item: Item, outcome: Outcome) -> None:
        with writing(self._path):
            if isinstance(outcome, str):
                self._begin()
                return
            name = self._names[item.key]
            target = self._folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f"{self._hidden}.partial")  # A subfolder may be on another disk.
            with replacing(target, partial):
                partial.write_bytes(render(item, outcome, self._format))
                self._begin()  # Only now, so that a full disk costs no old result.
                self._ledger.add(item, name)

    def finish(self) -> None:
        pass

    def close(self) -> None:
        with writing(self._path):
            self._ledger.close()

    def _begin(self) -> None:
        if self._begun:
            return
        self._ledger.begin(self._resuming)
        # All at once, or after a kill an old result could pass for a new one.
        for name in filter(None, (self._names.get(item.key) for item in self.pending)):
            (self._folder / name).unlink(missing_ok=True)
        self._begun = True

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
