"""Rough keys under which spellings that sound alike in English come out alike. Other scripts pass through."""

import re

_RESPELT = {"ph": "f", "tch": "C", "ch": "C", "sh": "C", "th": "T", "x": "ks", "c": "s"}
_SPECIAL = re.compile(
    r"ph|t?ch|sh|th|x|c(?=[eiy])"
    r"|'|(?<=[aeiou])(?:gh|[wy](?![aeiou])|r(?![aeiouyr]))|(?<=.)h|(?<=[aeiouy].)e$"  # These are silent.
)
_MERGED = str.maketrans("cqzeiouy", "kksaaaaa")
_REPEATED = re.compile(r"(.)(?=\1)")
_UNVOICED = str.maketrans("bdgvjm", "ptkfCn", "a")


def sound(letters: str) -> str:
    """Of lower-case letters: all vowels are one, and silent and doubled letters are gone."""
    return _REPEATED.sub("", _SPECIAL.sub(_respelt, letters).translate(_MERGED))


def consonants(sounds: str) -> str:
    """Without the vowels, and with voiced and unvoiced consonants as one."""
    return sounds.translate(_UNVOICED)


def _respelt(match: re.Match[str]) -> str:
    return _RESPELT.get(match[0], "")
