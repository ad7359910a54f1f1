"""The messages that pass between a host and its proxies, in the frames of `system.processes`."""

from typing import Any, Final, NamedTuple

import numpy as np

from tachy_engines.backend import Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.errors import DeviceError, ModelError, OptionError, TachyError
from tachy_engines.live_layout import LiveLayout

Message = tuple[Any, ...]
"""Its kind; the number of its clip, slot or graph; then the fields below. Plain values pickle fastest."""

# To the host. CLIP and FEED take their samples from the frame's, in order.
CLIP: Final = 0  # sample count, graph number or None, prompt, priority
CANCEL: Final = 1
OPEN: Final = 2  # graph number or None, prompt
FEED: Final = 3  # sample count
FINISH: Final = 4
RELEASE: Final = 5
GRAPH: Final = 6  # PhraseGraph
FORGET: Final = 7
# To a proxy.
GREETING: Final = 8  # Greeting
RESULT: Final = 9  # tokens or None, error or None
CHUNK: Final = 10  # tokens or None, frames done, last, error or None
FAILED: Final = 11  # error

SAMPLE_BYTES = 4
_ERRORS = (DeviceError, ModelError, OptionError, TachyError)

PackedTokens = tuple[bytes, bytes, bytes, bytes]
PackedError = tuple[type[TachyError], str]


class Greeting(NamedTuple):
    """The host's first message."""

    checkpoint: Checkpoint
    """Without its weights."""
    devices: list[str]
    uses_host_cores: bool
    live: LiveLayout | None
    hop_seconds: float
    max_clip_samples: int
    full_queue_samples: int
    max_streams: int


def pack_tokens(tokens: Tokens) -> PackedTokens:
    ids, frames, spans, log_probs = tokens
    return (
        np.asarray(ids, np.int32).tobytes(),
        np.asarray(frames, np.int32).tobytes(),
        np.asarray(spans, np.int32).tobytes(),
        np.asarray(log_probs, np.float32).tobytes(),
    )


def unpack_tokens(packed: PackedTokens) -> Tokens:
    ids, frames, spans, log_probs = packed
    return Tokens(
        np.frombuffer(ids, np.int32),
        np.frombuffer(frames, np.int32),
        np.frombuffer(spans, np.int32),
        np.frombuffer(log_probs, np.float32),
    )


def pack_error(error: BaseException) -> PackedError:
    return next((kind for kind in _ERRORS if isinstance(error, kind)), TachyError), str(error)


def unpack_error(packed: PackedError) -> TachyError:
    kind, text = packed
    return kind(text)
