"""Files of phrases to boost: one a line, or a JSON array."""

import json
import os
import re
import unicodedata

from tachy.batch.textfile import read_text
from tachy.boosting.booster import checked_phrases
from tachy_engines.errors import OptionError

_JSON_ARRAY = re.compile(r'\s*\[\s*["\]{]')
_COMMENT = re.compile(r"#+(\s|$)")
_BULLET = re.compile(r"[-*\u2022]\s+")
_QUOTED = re.compile(r'["\u201c](.*)["\u201d]')
_INVISIBLE = re.compile(r"[\u200b\u2060\xad]")


def read_phrases(path: str | os.PathLike[str]) -> list[str]:
    text = _INVISIBLE.sub("", unicodedata.normalize("NFC", read_text(path)))
    if _JSON_ARRAY.match(text):
        placed = [(f"item {number}", value) for number, value in enumerate(_array(text, path), start=1)]
    else:
        placed = [(f"line {number}", _phrase(line)) for number, line in enumerate(text.split("\n"), start=1)]
    phrases: list[str] = []
    for place, value in placed:
        try:
            phrases += checked_phrases([value])
        except OptionError as error:
            raise OptionError(f"{path}, {place}: {error}") from None
    return phrases


def _array(text: str, path: str | os.PathLike[str]) -> list[str]:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(
            f"{path}, line {getattr(error, 'lineno', 1)}: This is not valid JSON. "
            "Write an array of strings, or one phrase a line."
        ) from None


def _phrase(line: str) -> str:
    """Without what a spreadsheet or a word processor puts around it."""
    line = line.strip().strip(",;\t ")
    if _COMMENT.match(line):
        return ""
    if bullet := _BULLET.match(line):
        line = line[bullet.end() :]
    quoted = _QUOTED.fullmatch(line)
    return quoted[1].replace('""', '"') if quoted else line
