"""JSON from clients, within limits that are checked before it is parsed: `{},` takes 70 bytes once it is."""

import re
from typing import Any

from pydantic_core import from_json

from tachy.api.refusals import Refusal

MAX_JSON_CHARACTERS = 2**20
MAX_JSON_VALUES = 20_000

_SMALL = 1024
_AUDIO = re.compile(r'"audio"\s{0,8}:\s{0,8}"')
_WIDE_ESCAPE = re.compile(r"\\u(?!00)")


def size_beside_audio(text: str) -> int:
    """The characters outside a Realtime event's base64, which costs little to parse."""
    if len(text) < _SMALL or not (audio := _AUDIO.search(text)):
        return len(text)
    start, end = audio.end(), text.find('"', audio.end())
    if len(text) > MAX_JSON_CHARACTERS and _WIDE_ESCAPE.search(text, start, end):
        return len(text)
    return len(text) - max(0, end - start)


def json_object(text: str, size: int) -> dict[str, Any] | None:
    """None unless it is an object. `size` is the characters that count toward the limits."""
    if size > MAX_JSON_CHARACTERS or (size > MAX_JSON_VALUES and _marks(text) > MAX_JSON_VALUES):
        raise Refusal(
            413,
            "message_too_large",
            f"Beside its audio, a message may hold {MAX_JSON_CHARACTERS >> 20} MB of JSON, with up to "
            f"{MAX_JSON_VALUES:,} commas and opening brackets. Shorten it.",
        )
    try:
        parsed = from_json(text, allow_inf_nan=False, cache_strings="keys")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _marks(text: str) -> int:
    return sum(map(text.count, ",[{"))
