"""The messages that pass between a host and its proxies, in the frames of `system.processes`."""

from typing import Any, Final, NamedTuple

import numpy as np

from tachy_engines.backend import NO_TOKENS, Tokens, VoicedTokens, with_voices
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.errors import DeviceError, ModelError, OptionError, TachyError

Message = tuple[Any, ...]
"""Its kind; the number of its clip, slot or graph; then the fields below. Plain values pickle fastest."""

# To the host. FEED, and a CLIP with no place, take their samples from the frame's, in order.
CLIP: Final = 0  # sample count, place if shared or None, graph number or None, prompt, voices, priority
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
_TOKEN_TYPES = [part.dtype for part in NO_TOKENS]
_ERRORS = (DeviceError, ModelError, OptionError, TachyError)

PackedTokens = tuple[Any, ...]
"""The bytes of each field; then, if there are voices, their bytes and their width."""
PackedError = tuple[type[TachyError], str]


class Greeting(NamedTuple):
    """The host's first message."""

    checkpoint: Checkpoint
    """Without its weights."""
    facts: dict[str, Any]
    """The scheduler's attributes that `AnyScheduler` declares."""
    max_streams: int
    labels_speakers: bool


def pack_tokens(tokens: Tokens) -> PackedTokens:
    packed = tuple(map(np.ndarray.tobytes, map(np.asarray, tokens, _TOKEN_TYPES)))
    if isinstance(tokens, VoicedTokens):
        return *packed, tokens.voices.tobytes(), tokens.voices.shape[1]
    return packed


def unpack_tokens(packed: PackedTokens) -> Tokens:
    tokens = Tokens._make(map(np.frombuffer, packed, _TOKEN_TYPES))
    if len(packed) == len(tokens):
        return tokens
    return with_voices(tokens, np.frombuffer(packed[-2], np.float16).reshape(-1, packed[-1]))


def pack_error(error: BaseException) -> PackedError:
    return next((kind for kind in _ERRORS if isinstance(error, kind)), TachyError), str(error)


def unpack_error(packed: PackedError) -> TachyError:
    kind, text = packed
    return kind(text)
