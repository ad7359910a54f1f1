"""What passes between a host and its proxies: frames, each of raw samples and a pickled list of messages.

Both ends are processes of one server, on a socket pair that nothing else can reach.
"""

import pickle
import socket
import struct
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from tachy_engines.backend import Samples, Tokens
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
SEND_BUFFER_BYTES = 4 << 20
"""Asked for, so that a clip crosses in one go. The system may grant less."""
_HEADER = struct.Struct("<QQ")
_MOST_BUFFERS = 512
_ERRORS = (DeviceError, ModelError, OptionError, TachyError)

PackedTokens = tuple[bytes, bytes, bytes, bytes]
PackedError = tuple[type[TachyError], str]


class Greeting(NamedTuple):
    """The host's first message."""

    checkpoint: Checkpoint
    """Without its weights."""
    devices: list[str]
    live: LiveLayout | None
    max_clip_samples: int
    appetite_samples: int
    max_streams: int


def socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
    return ends


def frame(messages: list[Message], audio: Sequence[memoryview] = ()) -> list[memoryview]:
    """`audio` is float32 samples, viewed as bytes."""
    pickled = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
    return [memoryview(_HEADER.pack(sum(map(len, audio)), len(pickled))), *audio, memoryview(pickled)]


def send_some(link: socket.socket, buffers: list[memoryview], flags: int = 0) -> None:
    """One system call. What it sent is taken off `buffers`."""
    sent, whole = link.sendmsg(buffers[:_MOST_BUFFERS], (), flags), 0
    while whole < len(buffers) and sent >= len(buffers[whole]):
        sent -= len(buffers[whole])
        whole += 1
    del buffers[:whole]
    if sent:
        buffers[0] = buffers[0][sent:]


def receive(link: socket.socket) -> tuple[list[Message], Samples]:
    """Wait for a frame. Its body is copied once, without the GIL. Raises OSError when the link ends."""
    header = memoryview(bytearray(_HEADER.size))
    _fill(link, header)
    audio_bytes, pickled_bytes = _HEADER.unpack(header)
    body = np.empty(audio_bytes + pickled_bytes, np.uint8)
    _fill(link, body.data)
    return pickle.loads(body.data[audio_bytes:]), body[:audio_bytes].view(np.float32)


def _fill(link: socket.socket, room: memoryview) -> None:
    while len(room):
        count = link.recv_into(room, 0, socket.MSG_WAITALL)
        if not count:
            raise ConnectionError("The other process has gone.")
        room = room[count:]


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
