"""The weights that a model folder leaves to its base on the hub."""

from pathlib import Path

from tachy_engines.checkpoints.checkpoint import HubBase, HubModel
from tachy_engines.checkpoints.description import DESCRIPTION, described_files
from tachy_engines.checkpoints.hub import fetch_base
from tachy_engines.checkpoints.hub_model import fetch_pinned
from tachy_engines.checkpoints.layout import weight_shapes
from tachy_engines.checkpoints.nemo_file import read_nemo
from tachy_engines.checkpoints.tensors import LazyWeights, Stored, read_safetensors
from tachy_engines.checkpoints.transformers_folder import CONFIG, read_transformers, weight_files
from tachy_engines.config import ModelConfig


def read_base(base: HubBase, config: ModelConfig) -> tuple[Stored, list[Path]]:
    """Those that a model of this config has a use for, and the files that they come from."""
    if isinstance(base, HubModel):
        stored, files = _read_model(fetch_pinned(base), base.repository)
    else:
        files = [fetch_base(base)]
        stored = read_safetensors(files[0])
    shapes = weight_shapes(config)
    return {name: tensor for name, tensor in stored.items() if name in shapes}, files


def _read_model(main: Path, name: str) -> tuple[Stored, list[Path]]:
    folder = main.parent
    if main.name == DESCRIPTION:  # Only one that has no base of its own becomes a base.
        file = folder / described_files(folder)[0]
        return read_safetensors(file), [file]
    if main.name == CONFIG:
        model, files = read_transformers(folder, name), [folder / file for file in weight_files(folder)]
    else:
        model, files = read_nemo(main, name), [main]
    assert isinstance(model.weights, LazyWeights)
    return dict(model.weights.stored), files
