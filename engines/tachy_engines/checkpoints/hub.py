"""Files from the Hugging Face hub. What is in its cache is used without asking the network."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tachy_engines.checkpoints.checkpoint import HubBase
from tachy_engines.errors import ModelError

log = logging.getLogger("tachy")

BASE_WEIGHTS = "model.safetensors"


class FetchError(ModelError):
    """The hub did not give a file."""


def cached_snapshot(repository: str, commit: str | None = None) -> Path | None:
    """Where the cache keeps whichever files it has of a commit, by default the main branch's."""
    from huggingface_hub import constants

    folder = Path(constants.HF_HUB_CACHE) / "--".join(["models", *repository.split("/")])
    try:
        snapshot = folder / "snapshots" / (commit or (folder / "refs" / "main").read_text().strip())
    except OSError:
        return None
    return snapshot if snapshot.is_dir() else None


def cached_base(base: HubBase) -> Path | None:
    snapshot = cached_snapshot(base.repository, base.revision)
    return snapshot / BASE_WEIGHTS if snapshot and (snapshot / BASE_WEIGHTS).is_file() else None


def fetch_base(base: HubBase) -> Path:
    if cached := cached_base(base):
        return cached
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    with _explained(base.repository):
        # A download retries for a long time before it says that there is no network.
        url = hf_hub_url(base.repository, BASE_WEIGHTS, revision=base.revision)
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    return download(base.repository, BASE_WEIGHTS, base.revision)


def list_files(repository: str, revision: str | None = None) -> list[str]:
    from huggingface_hub import HfApi, constants

    with _explained(repository):
        info = HfApi().model_info(repository, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    return [file.rfilename for file in info.siblings or []]


def download(repository: str, name: str, revision: str | None = None) -> Path:
    """The hub's client shows the progress, on standard error."""
    from huggingface_hub import hf_hub_download

    if name.endswith((".nemo", ".safetensors")):
        log.info("Downloading %s from %s", name, repository)
    with _explained(repository):
        return Path(hf_hub_download(repository, name, revision=revision))


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client's errors depend on its transport, and share no base.
        raise FetchError(
            f"{repository} cannot be fetched from the Hugging Face hub: {_reason(error)}."
        ) from error


def _reason(error: Exception) -> str:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "it is not in the cache, and HF_HUB_OFFLINE is set"
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return f"HTTP {status} (check its name; if it is private or gated, set HF_TOKEN)"
    detail = next(iter(str(error).strip().splitlines()), "")
    return f"HTTP {status}" if status else f"{type(error).__name__} ({detail})"
