"""Which file of a folder or a repository says what model it holds."""

from collections.abc import Collection

from tachy_engines.checkpoints.description import DESCRIPTION
from tachy_engines.checkpoints.transformers_folder import CONFIG
from tachy_engines.errors import ModelError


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
