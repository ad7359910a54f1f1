"""From what the user typed to a checkpoint."""

import re
from dataclasses import replace
from pathlib import Path

from tachy_engines.checkpoints.checkpoint import DEFAULT_MODEL, STARTER_FOLDER, Checkpoint
from tachy_engines.checkpoints.folder import read_folder
from tachy_engines.checkpoints.formats import read_local
from tachy_engines.checkpoints.hub import FetchError
from tachy_engines.checkpoints.hub_model import fetch_model, pinned
from tachy_engines.errors import ModelError

_HUB_ID = re.compile(r"(?:(?:https://)?(?:huggingface|hf)\.co/)?(\w[\w.-]*/\w[\w.-]*)(?<!\.nemo)/?", re.ASCII)
_LOCAL_PATH = "the path of a .nemo file or a model folder"


def load(model: str | Path) -> Checkpoint:
    try:
        return _read(model)
    except ModelError as error:
        raise ModelError(f"Cannot load the model {model}. {error}") from error
    except OSError as error:
        raise ModelError(f"Cannot load the model {model}. {error}.") from error


def _read(model: str | Path) -> Checkpoint:
    name = str(model)
    if model == "starter":
        return read_folder(STARTER_FOLDER, name)
    path = Path(model).expanduser() if name.startswith(("~/", "~\\")) else Path(model)
    if name and path.exists():
        return read_local(path, name)
    hub_id = isinstance(model, str) and _HUB_ID.fullmatch(model)
    if not hub_id:
        raise ModelError(
            "There is no such file or folder. "
            f"Give starter, a hub id such as {DEFAULT_MODEL}, or {_LOCAL_PATH}."
        )
    try:
        main = fetch_model(hub_id[1])
        checkpoint = read_local(main, hub_id[1])
    except FetchError as error:
        raise ModelError(
            f"{error} Use --model starter (a small English model), or give --model {_LOCAL_PATH}."
        ) from error
    return replace(checkpoint, base=checkpoint.base or pinned(hub_id[1], main))
