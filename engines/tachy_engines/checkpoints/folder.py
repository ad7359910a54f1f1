"""tachy's own model folder: a versioned description, the weights and the tokenizer."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import save_file

from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.base import read_base
from tachy_engines.checkpoints.checkpoint import Checkpoint, HubBase, HubModel
from tachy_engines.checkpoints.description import DESCRIPTION, VERSION, read_description
from tachy_engines.checkpoints.layout import check_shapes
from tachy_engines.checkpoints.tensors import Stored, read_safetensors
from tachy_engines.config import ConformerConfig, HeadConfig, ModelConfig, Wav2Vec2Config
from tachy_engines.errors import ModelError
from tachy_engines.vocabulary import TokenizerFile, Vocabulary

STARTER_BASE = HubBase("facebook/wav2vec2-base-960h", "22aad52d435eb6dbaf354bdad9b0da84ce7d6156")

_FAMILIES: dict[str, type[ConformerConfig | Wav2Vec2Config]] = {
    "conformer": ConformerConfig,
    "wav2vec2": Wav2Vec2Config,
}
_OWN_FILE = re.compile(r"weights-[0-9a-f]{12}\.safetensors|tokenizer-[0-9a-f]{12}\.(model|json)")


def base_weights(base: HubBase, config: ModelConfig) -> Stored:
    """The weights of `base` that a model of this config has a use for."""
    return read_base(base, config)[0]


def save_folder(checkpoint: Checkpoint, path: str | Path) -> None:
    """Write the model, but for the weights that its base supplies, over any tachy model in `path`.

    Files are named by their content and the description is replaced last, so a reader finds the old
    model or the new one, whole. Other files in the folder stay.
    """
    folder = Path(path).expanduser()
    if (folder / "config.json").exists():
        raise ModelError(f"{folder} holds a model of another format. Choose another folder.")
    check_shapes(checkpoint.config, {name: tensor.shape for name, tensor in checkpoint.weights.items()})
    try:
        folder.mkdir(parents=True, exist_ok=True)
        files = _write_weights(checkpoint, folder), _write_tokenizer(checkpoint.vocabulary.tokenizer, folder)
        text = json.dumps(_describe(checkpoint, *files), indent=1, ensure_ascii=False) + "\n"
        _write_whole(folder / DESCRIPTION, lambda file: file.write_text(text, encoding="utf-8"))
    except (OSError, SafetensorError) as error:
        raise ModelError(f"Cannot write the model to {folder} ({error}). Choose another folder.") from error
    for file in folder.iterdir():
        if _OWN_FILE.fullmatch(file.name) and file.name not in files:
            file.unlink(missing_ok=True)


def read_folder(folder: Path, name: str) -> Checkpoint:
    with read_description(folder) as description:
        config = ModelConfig(
            TypeAdapter(_FAMILIES[description["family"]]).validate_python(description["encoder"]),
            TypeAdapter(HeadConfig).validate_python(description["head"]),
        )
        base = None
        if named := description["base"]:
            base = TypeAdapter(HubModel if "file" in named else HubBase).validate_python(named)
        vocabulary = _read_vocabulary(description, folder)
        files = [folder / Path(description["weights"]).name]
    weights = read_safetensors(files[0])
    if base:
        supplied, base_files = read_base(base, config)
        weights, files = supplied | weights, files + base_files
    return replace(assemble(name, config, weights, vocabulary, base=base, files=files), folder=folder)


def _describe(checkpoint: Checkpoint, weights: str, tokenizer: str | None) -> dict[str, Any]:
    config, vocabulary = checkpoint.config, checkpoint.vocabulary
    return {
        "version": VERSION if isinstance(checkpoint.base, HubModel) else 1,
        "family": next(name for name, family in _FAMILIES.items() if isinstance(config.encoder, family)),
        "encoder": asdict(config.encoder),
        "head": asdict(config.head),
        "base": asdict(checkpoint.base) if checkpoint.base else None,
        "weights": weights,
        "tokenizer": tokenizer,
        "vocabulary": {
            "unknown": vocabulary.unknown,
            "control": sorted(vocabulary.control),
            "byte_fallback": vocabulary.byte_fallback,
            "pieces": vocabulary.pieces,
        },
    }


def _read_vocabulary(description: dict[str, Any], folder: Path) -> Vocabulary:
    vocabulary = TypeAdapter(Vocabulary).validate_python(description["vocabulary"])
    if not description["tokenizer"]:
        return vocabulary
    file = folder / Path(description["tokenizer"]).name
    tokenizer = TokenizerFile("tokenizers" if file.suffix == ".json" else "sentencepiece", file.read_bytes())
    return replace(vocabulary, tokenizer=tokenizer)


def _write_weights(checkpoint: Checkpoint, folder: Path) -> str:
    supplied = base_weights(checkpoint.base, checkpoint.config) if checkpoint.base else {}
    own = {
        name: _compact(tensor)
        for name, tensor in checkpoint.weights.items()
        if name not in supplied or not np.array_equal(tensor, supplied[name])
    }
    name = f"weights-{checkpoint.fingerprint[:12]}.safetensors"
    _write_whole(folder / name, lambda file: save_file(own, file))
    return name


def _write_tokenizer(tokenizer: TokenizerFile | None, folder: Path) -> str | None:
    if tokenizer is None:
        return None
    suffix = "json" if tokenizer.kind == "tokenizers" else "model"
    name = f"tokenizer-{hashlib.sha256(tokenizer.data).hexdigest()[:12]}.{suffix}"
    _write_whole(folder / name, lambda file: file.write_bytes(tokenizer.data))
    return name


def _compact(tensor: NDArray[np.float32]) -> NDArray[Any]:
    """Half precision where that loses nothing."""
    tensor = np.ascontiguousarray(tensor, np.float32)
    with np.errstate(over="ignore"):
        exact = all((part.astype(np.float16) == part).all() for part in (tensor.ravel()[:64], tensor))
    return tensor.astype(np.float16) if exact else tensor


def _write_whole(path: Path, write: Callable[[Path], object]) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors makes files that only their owner can read.
        write(partial)
        partial.chmod(mode)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
