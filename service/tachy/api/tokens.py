"""Short-lived tokens. They are signed with the key and not stored, so every worker and replica takes them."""

import base64
import hashlib
import hmac
import zlib
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_json

PREFIX = b"ek_1"
"""OpenAI's clients know a short-lived key by `ek_`. The digit is the format's version."""
MAX_TOKEN_BYTES = 4096
"""It travels in a header, and proxies commonly take 8 KB of those."""

_STRETCH_ROUNDS = 100_000


class Grant(NamedTuple):
    expires_at: float
    session: dict[str, Any] | None = None
    """The settings that a Realtime session starts with."""


_read_grant = TypeAdapter(Grant).validate_json


def signed(grant: Grant, key: str) -> str:
    body = PREFIX + _base64(zlib.compress(to_json(tuple(grant))))
    return (body + b"." + _signature(body, key)).decode()


def grant_in(token: bytes, key: str) -> Grant | None:
    """None unless it was signed with this key. It may have expired."""
    body, _, signature = token.partition(b".")
    if not body.startswith(PREFIX) or not hmac.compare_digest(signature, _signature(body, key)):
        return None
    try:
        # Anyone can sign for a server that has no key, so the size is bounded all the same.
        packed = base64.urlsafe_b64decode(body[len(PREFIX) :] + b"==")
        return _read_grant(zlib.decompressobj().decompress(packed, 32 * MAX_TOKEN_BYTES))
    except (ValueError, zlib.error):
        return None


def _signature(body: bytes, key: str) -> bytes:
    return _base64(hmac.digest(_signing_key(key), body, "sha256"))


@lru_cache(8)
def _signing_key(key: str) -> bytes:
    """Slow to derive, as whoever holds a token can test guesses at the key against it."""
    return hashlib.pbkdf2_hmac("sha256", key.encode(), b"tachy tokens", _STRETCH_ROUNDS)


def _base64(data: bytes) -> bytes:
    """Without padding, which a subprotocol's name may not have."""
    return base64.urlsafe_b64encode(data).rstrip(b"=")
