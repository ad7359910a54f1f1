"""Choosing among the attention contexts that a model was trained for."""

from dataclasses import replace

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ConformerConfig
from tachy_engines.errors import OptionError


def with_chunk_size(checkpoint: Checkpoint, chunk_ms: int | None) -> Checkpoint:
    if chunk_ms is None:
        return checkpoint
    encoder = checkpoint.config.encoder
    contexts = encoder.contexts if isinstance(encoder, ConformerConfig) else ()
    frame_ms = round(checkpoint.config.frame_seconds * 1000)
    offered = {(right + 1) * frame_ms: (left, right) for left, right in reversed(contexts) if right >= 0}
    if not offered or not isinstance(encoder, ConformerConfig):
        raise OptionError(f"{checkpoint.name} is not a cache-aware model. Leave out the chunk size.")
    if chunk_ms not in offered:
        sizes = ", ".join(map(str, sorted(offered)))
        raise OptionError(f"{checkpoint.name} has no chunks of {chunk_ms} ms. Use one of {sizes}.")
    reordered = tuple(sorted(contexts, key=lambda context: context != offered[chunk_ms]))
    return replace(
        checkpoint, config=replace(checkpoint.config, encoder=replace(encoder, contexts=reordered))
    )
