"""Model files and hub ids, read into one config and named weights."""

from pathlib import Path

from tachy_engines.checkpoints.checkpoint import DEFAULT_MODEL, STARTER_FOLDER, Checkpoint

__all__ = ["DEFAULT_MODEL", "STARTER_FOLDER", "Checkpoint", "load_checkpoint"]


def load_checkpoint(model: str | Path) -> Checkpoint:
    """Read `starter`, a hub id, a .nemo file, a transformers folder or a tachy folder."""
    from tachy_engines.checkpoints.loading import load  # Keeps the readers out of `tachy --help`.

    return load(model)
