"""Files from the Hugging Face hub."""

from pathlib import Path

from tachy_engines.checkpoints.checkpoint import HubBase


def fetch_base(base: HubBase) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(base.repository, "model.safetensors", revision=base.revision))
