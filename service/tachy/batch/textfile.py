"""Text files as people save them."""

import codecs
import logging
import os
from pathlib import Path

from tachy_engines.errors import OptionError

log = logging.getLogger("tachy")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return decode_text(Path(path).read_bytes(), os.fspath(path))
    except OSError as error:
        raise OptionError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def decode_text(data: bytes, name: str) -> str:
    """With plain line feeds, and no byte order marks, not even those of files joined with `cat`."""
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8")
    head = data[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if encoding == "utf-8" and max(even, odd) > len(head) // 8:
        encoding = "utf-16-be" if even > odd else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = _windows_text(data, name) if encoding == "utf-8" else "\0\0x"
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        raise OptionError(f"{name} is not a text file. Save it as plain text in UTF-8.")
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _windows_text(data: bytes, name: str) -> str:
    """Line by line, as one edit in another editor leaves a file with both encodings."""
    lines, guessed = [], []
    for number, line in enumerate(data.splitlines(keepends=True), start=1):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            lines.append(line.decode("cp1252", errors="replace"))
            guessed.append(number)
    if b"\0" not in data:
        log.warning("%s, line %d: this is not UTF-8, so it was read as Windows-1252.", name, guessed[0])
    return "".join(lines)
