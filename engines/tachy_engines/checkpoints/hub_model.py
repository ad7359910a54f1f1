"""The files of a hub repository that one model needs, and no others."""

import contextlib
import logging
from collections.abc import Callable, Collection
from pathlib import Path

from tachy_engines.checkpoints import transformers_folder as transformers
from tachy_engines.checkpoints.checkpoint import HubModel
from tachy_engines.checkpoints.description import DESCRIPTION, described_files
from tachy_engines.checkpoints.hub import FetchError, cached_snapshot, download, list_files
from tachy_engines.checkpoints.main_file import main_file, nemo_files
from tachy_engines.errors import ModelError

log = logging.getLogger("tachy")


def fetch_model(repository: str) -> Path:
    """The model's main file, with the rest beside it. Whichever format the cache has whole is used."""
    return cached_model(repository) or _gather(
        list_files(repository), lambda name: download(repository, name)
    )


def fetch_pinned(model: HubModel) -> Path:
    """Like `fetch_model`, at one commit and in one format."""

    def gather(names: Collection[str], get: Callable[[str], Path]) -> Path:
        if model.file not in names:
            raise ModelError(f"Its base, {model.repository}, has no {model.file} at {model.revision}.")
        if nemo_files([model.file]):
            return get(model.file)
        return _gather(set(names) - set(nemo_files(names)), get)

    return _from_cache(cached_snapshot(model.repository, model.revision), gather) or gather(
        list_files(model.repository, model.revision),
        lambda name: download(model.repository, name, model.revision),
    )


def pinned(repository: str, main: Path) -> HubModel:
    """What a file from `fetch_model` is, from its place in the hub's cache."""
    snapshot = next(folder for folder in main.parents if folder.parent.name == "snapshots")
    return HubModel(repository, snapshot.name, main.relative_to(snapshot).as_posix())


def cached_model(repository: str) -> Path | None:
    return _from_cache(cached_snapshot(repository), _gather)


def _from_cache(
    snapshot: Path | None, gather: Callable[[Collection[str], Callable[[str], Path]], Path]
) -> Path | None:
    if snapshot:
        with contextlib.suppress(ModelError, OSError):
            names = [file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*") if file.is_file()]
            return gather(names, lambda name: _existing(snapshot / name))
    return None


def _existing(path: Path) -> Path:
    path.stat()
    return path


def _gather(names: Collection[str], get: Callable[[str], Path]) -> Path:
    main = get(main_file(names))
    rest: list[str] = []
    if main.name == DESCRIPTION:
        rest = described_files(main.parent)
    elif main.name == transformers.CONFIG:
        try:
            rest = _transformers_files(main.parent, names, get)
        except ModelError as error:
            # A hybrid model's transformers files may hold only its CTC head, for one.
            archives = nemo_files(names)
            if isinstance(error, FetchError) or len(archives) != 1:
                raise
            log.info("Taking %s, as the model's transformers files cannot be used. %s", archives[0], error)
            return get(archives[0])
    for name in rest:
        get(name)
    return main


def _transformers_files(folder: Path, names: Collection[str], get: Callable[[str], Path]) -> list[str]:
    """The tokenizer and the weights. A model that cannot be run is refused before they come."""
    for name in transformers.PROCESSOR_CONFIGS:
        if name in names:
            get(name)
    transformers.transformers_config(folder)
    if transformers.WEIGHTS not in names and transformers.WEIGHTS_INDEX in names:
        get(transformers.WEIGHTS_INDEX)
    needed = [transformers.TOKENIZER, *transformers.weight_files(folder)]
    if missing := [name for name in needed if name not in names]:
        raise ModelError(f"It has no {missing[0]}.")
    return needed
