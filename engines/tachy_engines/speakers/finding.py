"""Which speaker head a model has."""

import logging
from functools import cache
from pathlib import Path

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.speakers.head import SpeakerHead, read_head, write_head

log = logging.getLogger("tachy")

HEAD_FILE = "speakers.safetensors"
"""In a model folder."""
SHIPPED_FOLDER = Path(__file__).parent / "heads"


def head_for(checkpoint: Checkpoint) -> SpeakerHead | None:
    """The one in the model's folder, or else one that comes with tachy."""
    return _own_head(checkpoint) or next((head for head in _shipped_heads() if head.fits(checkpoint)), None)


def carry_head(checkpoint: Checkpoint, folder: Path) -> None:
    """Give the model's own head, if it has one, to a folder that was made from the model."""
    if head := _own_head(checkpoint):
        write_head(head, folder.expanduser() / HEAD_FILE)


def _own_head(checkpoint: Checkpoint) -> SpeakerHead | None:
    if checkpoint.folder is None or not (path := checkpoint.folder / HEAD_FILE).is_file():
        return None
    head = read_head(path)
    if head.fits(checkpoint):
        return head
    log.warning("%s was trained on another encoder, so it is not used. Train it again, or remove it.", path)
    return None


@cache
def _shipped_heads() -> list[SpeakerHead]:
    return [read_head(path) for path in sorted(SHIPPED_FOLDER.glob("*.safetensors"))]
