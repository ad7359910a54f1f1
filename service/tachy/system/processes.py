"""Starting tachy's other processes, and the frames that cross their sockets.

A frame is raw samples and a pickled list of messages. Both ends are ours, on a socket pair that nothing
else can reach.
"""

import os
import pickle
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tachy_engines.backend import Samples

SEND_BUFFER_BYTES = 4 << 20
"""Asked for, so that a clip crosses in one go. The system may grant less."""
_HEADER = struct.Struct("<QQ")
_MOST_BUFFERS = 512


def start_module(
    module: str, argument: object, environment: Mapping[str, str], **popen: Any
) -> subprocess.Popen[bytes]:
    """Run a module in a new interpreter that finds the same packages as this one."""
    command = [sys.executable, "-P", "-m", module, str(argument)]
    return subprocess.Popen(command, env={**environment, "PYTHONPATH": os.pathsep.join(sys.path)}, **popen)


def socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
    return ends


def frame(messages: list[Any], audio: Sequence[memoryview] = ()) -> list[memoryview]:
    """`audio` is float32 samples, viewed as bytes."""
    pickled = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
    return [memoryview(_HEADER.pack(sum(map(len, audio)), len(pickled))), *audio, memoryview(pickled)]


def send_frame(link: socket.socket, messages: list[Any], audio: Sequence[memoryview] = ()) -> None:
    buffers = frame(messages, audio)
    while buffers:
        send_some(link, buffers)


def send_some(link: socket.socket, buffers: list[memoryview], flags: int = 0) -> None:
    """One system call. What it sent is taken off `buffers`."""
    sent, whole = link.sendmsg(buffers[:_MOST_BUFFERS], (), flags), 0
    while whole < len(buffers) and sent >= len(buffers[whole]):
        sent -= len(buffers[whole])
        whole += 1
    del buffers[:whole]
    if sent:
        buffers[0] = buffers[0][sent:]


def receive_frame(link: socket.socket) -> tuple[list[Any], Samples]:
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
