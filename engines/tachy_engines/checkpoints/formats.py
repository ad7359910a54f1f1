"""Which format a file or a folder is in."""

from collections.abc import Collection
from pathlib import Path

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.folder import DESCRIPTION, read_folder
from tachy_engines.checkpoints.nemo_file import read_nemo
from tachy_engines.checkpoints.transformers_folder import CONFIG, read_transformers
from tachy_engines.errors import ModelError


def read_local(path: Path, name: str) -> Checkpoint:
    if path.is_dir():
        path /= main_file([file.name for file in path.iterdir()])
    if path.name == DESCRIPTION:
        return read_folder(path.parent, name)
    if path.name == CONFIG:
        return read_transformers(path.parent, name)
    if not path.is_file():
        raise ModelError("It is not a regular file. Give a .nemo file or a folder.")
    return read_nemo(path, name)


def main_file(names: Collection[str]) -> str:
    """The file, among those of a folder or a repository, that says how to read the model.

    transformers' files go before a .nemo: they are the form in which the default model is tested.
    """
    if DESCRIPTION in names:
        return DESCRIPTION
    archives = nemo_files(names)
    has_transformers = CONFIG in names and any(name.endswith(".safetensors") for name in names)
    if len(archives) == 1 and not has_transformers:
        return archives[0]
    if has_transformers or (CONFIG in names and not archives):
        return CONFIG
    if archives:
        raise ModelError(f"It holds several models: {', '.join(archives)}. Give the path of one of them.")
    raise ModelError(f"It holds no .nemo file, {CONFIG} or {DESCRIPTION}. Give the model's own folder.")


def nemo_files(names: Collection[str]) -> list[str]:
    return sorted(name for name in names if name.lower().endswith(".nemo") and not name.startswith("._"))
