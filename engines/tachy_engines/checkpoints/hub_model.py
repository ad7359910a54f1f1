"""The files of a hub repository that one model needs, and no others."""

import contextlib
from collections.abc import Callable, Collection
from pathlib import Path

from tachy_engines.checkpoints import transformers_folder as transformers
from tachy_engines.checkpoints.folder import DESCRIPTION, described_files
from tachy_engines.checkpoints.formats import main_file
from tachy_engines.checkpoints.hub import cached_snapshot, download, list_files
from tachy_engines.errors import ModelError


def fetch_model(repository: str) -> Path:
    """The model's main file, with the rest beside it."""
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
    # Of two formats the .nemo is the original, with the very window, mel bank and tokenizer of training.
    main = get(main_file(names, prefer_nemo=True))
    rest: list[str] = []
    if main.name == DESCRIPTION:
        rest = described_files(main.parent)
    elif main.name == transformers.CONFIG:
        for name in transformers.PROCESSOR_CONFIGS:
            if name in names:
                get(name)
        transformers.transformers_config(
            main.parent
        )  # Refuses another kind of model before its weights come.
        if transformers.WEIGHTS not in names and transformers.WEIGHTS_INDEX in names:
            get(transformers.WEIGHTS_INDEX)
        rest = [transformers.TOKENIZER, *transformers.weight_files(main.parent)]
    for name in rest:
        get(name)
    return main
