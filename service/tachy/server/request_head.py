"""Finding the end of a request's head, and holding it to its limits before any of it is parsed."""

import re

from tachy.api.refusals import Refusal

MAX_TARGET_BYTES = 512 * 2**10
"""The longest list of phrases fits in a query, also in a script of three bytes a character."""
MAX_HEADER_BYTES = 64 * 2**10
MAX_HEADERS = 128

_LEADING_BYTES = 4
"""Some clients send a line break after a body."""
_START = re.compile(rb"[\r\n]{0,%d}(?:[A-Z]|\Z)" % _LEADING_BYTES)
_END = re.compile(rb"\n\r?\n")
_OFFER = re.compile(rb"\nupgrade:(?![ \t]*websocket[ \t]*\r)[^\n]*", re.IGNORECASE)
_PATH = re.compile(rb"\s*\S{1,16} ([^\s?]{1,256})")


def head_size(unread: bytearray, searched: int) -> int:
    """0 while the head is not whole. Its first `searched` bytes are known not to hold its end."""
    if not _START.match(unread):
        raise Refusal(400, "invalid_request", "This is not an HTTP request. The server has no TLS.")
    end = _END.search(unread, max(searched - 2, _LEADING_BYTES))
    size = end.end() if end else len(unread)
    first_line = unread.find(b"\n", _LEADING_BYTES, size) + 1 or size
    if first_line > MAX_TARGET_BYTES:
        raise Refusal(
            414,
            "url_too_long",
            f"The URL is over this server's limit of {MAX_TARGET_BYTES // 1024} KB. Shorten its query.",
        )
    if size - first_line > MAX_HEADER_BYTES or (end and unread.count(b"\n", first_line, size) > MAX_HEADERS):
        limit = f"{MAX_HEADER_BYTES // 1024} KB or {MAX_HEADERS} lines"
        raise Refusal(431, "headers_too_large", f"The headers are over this server's limit of {limit}.")
    return size if end else 0


def without_offer(head: bytearray) -> bytes:
    """Java's client and `curl --http2` send `Upgrade: h2c`, and the parser would take the body for HTTP/2."""
    return _OFFER.sub(b"", head)


def path_in(unread: bytearray) -> str:
    """As far as it can be told, for the shape of a refusal."""
    return match[1].decode("latin-1") if (match := _PATH.match(unread)) else ""
