"""A file or a folder, read in whichever format it has."""

from pathlib import Path

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.description import DESCRIPTION
from tachy_engines.checkpoints.folder import read_folder
from tachy_engines.checkpoints.main_file import main_file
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
