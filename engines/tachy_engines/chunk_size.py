"""What `chunk_ms` chooses: an attention context that the model was trained for, or else a stream's hop."""

from dataclasses import replace

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ConformerConfig, ModelConfig
from tachy_engines.errors import OptionError
from tachy_engines.live_layout import LiveLayout

LEAST_HOP_MS, MOST_HOP_MS = 80, 4800


def with_chunk_size(checkpoint: Checkpoint, chunk_ms: int | None) -> Checkpoint:
    if chunk_ms is None:
        return checkpoint
    encoder, offered = checkpoint.config.encoder, _contexts(checkpoint.config)
    if chunk_ms in offered and isinstance(encoder, ConformerConfig):
        reordered = tuple(sorted(encoder.contexts, key=lambda context: context != offered[chunk_ms]))
        return replace(
            checkpoint, config=replace(checkpoint.config, encoder=replace(encoder, contexts=reordered))
        )
    if LiveLayout.of(checkpoint.config, 1):
        sizes = ", ".join(map(str, sorted(offered)))
        raise OptionError(f"{checkpoint.name} has no chunks of {chunk_ms} ms. Use one of {sizes}.")
    if not LEAST_HOP_MS <= chunk_ms <= MOST_HOP_MS:
        raise OptionError(
            f"{checkpoint.name} has no cache, so the chunk size is the hop between its live windows. "
            f"Use {LEAST_HOP_MS} to {MOST_HOP_MS} ms."
        )
    return checkpoint


def hop_seconds(config: ModelConfig, chunk_ms: int | None, default: float) -> float:
    return default if chunk_ms is None or chunk_ms in _contexts(config) else chunk_ms / 1000


def _contexts(config: ModelConfig) -> dict[int, tuple[int, int]]:
    """By the length of their chunks in milliseconds."""
    contexts = config.encoder.contexts if isinstance(config.encoder, ConformerConfig) else ()
    frame_ms = round(config.frame_seconds * 1000)
    return {(right + 1) * frame_ms: (left, right) for left, right in reversed(contexts) if right >= 0}
