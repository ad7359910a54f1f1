"""The files of a hub repository that one model needs, and no others."""

import contextlib
import logging
from collections.abc import Callable, Collection
from pathlib import Path

from tachy_engines.checkpoints import transformers_folder as transformers
from tachy_engines.checkpoints.folder import DESCRIPTION, described_files
from tachy_engines.checkpoints.formats import main_file, nemo_files
from tachy_engines.checkpoints.hub import FetchError, cached_snapshot, download, list_files
from tachy_engines.errors import ModelError

log = logging.getLogger("tachy")


def fetch_model(repository: str) -> Path:
    """The model's main file, with the rest beside it. Whichever format the cache has whole is used."""
    return cached_model(repository) or _gather(
        list_files(repository), lambda name: download(repository, name)
    )


def cached_model(repository: str) -> Path | None:
    if snapshot := cached_snapshot(repository):
        with contextlib.suppress(ModelError, OSError):
            names = [file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*") if file.is_file()]
            return _gather(names, lambda name: _existing(snapshot / name))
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
