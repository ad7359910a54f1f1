"""Text files as people save them."""

import logging
import os
import re
from pathlib import Path

from tachy.system.faults import machine_fault
from tachy_engines.errors import OptionError

log = logging.getLogger("tachy")

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return decode_text(Path(path).read_bytes(), os.fspath(path))
    except OSError as error:
        unreadable = OptionError(f"{path} cannot be read: {error.strerror}. Check the path.")
        raise machine_fault(error) or unreadable from None


def encoding_of(data: bytes) -> str | None:
    """None if it is not text."""
    import chardet  # Slow to import.

    return chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]


def decode_text(data: bytes, name: str) -> str:
    """With plain line feeds, and no byte order marks, not even those of files joined with `cat`."""
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding).rstrip("\0\x1a") if encoding else None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OptionError(f"{name}, line {line}: This is not {encoding}. Save it all as UTF-8.") from None
    if text is None or "\0" in text:
        raise OptionError(f"{name} is not a text file. Save it as plain text in UTF-8.")
    if encoding == "Windows-1252":
        log.warning("%s is not UTF-8, so it was read as Windows-1252.", name)
    return re.sub(r"\r\r?\n|\r", "\n", text.replace("\ufeff", ""))
