"""Keys under which spellings that sound alike in English come out alike. Other scripts pass through."""

import re

from rapidfuzz.distance import Prefix

_RESPELT = {"ph": "f", "tch": "C", "ch": "C", "sh": "C", "th": "T", "x": "ks", "c": "s"}
_SPECIAL = re.compile(
    r"ph|t?ch|sh|th|x|c(?=[eiy])"
    r"|'|(?<=[aeiou])(?:gh|[wy](?![aeiou])|r(?![aeiouyr]))|(?<=.)h|(?<=[aeiouy].)e$"  # These are silent.
)
_MERGED = str.maketrans("cqzeiouy", "kksaaaaa")
_REPEATED = re.compile(r"(.)(?=\1)")
_UNVOICED = str.maketrans("bdgvjm", "ptkfCn", "a")

_MAGIC_E = "(?=[^aeiou]es?$)"
_READINGS = [
    (re.compile(letters), read_as)
    for letters, read_as in {
        "'": "",
        "^[kg](?=n)|^w(?=r)|^p(?=s)|(?<=m)[bn]$": "",
        "ph": "f",
        "t?ch|sh|[ts]i(?=on)": "C",
        "th": "T",
        "x": "ks",
        "qu(?!e$)": "kw",
        "s?c(?=[eiy])|z": "s",
        "ck|c|que|q": "k",
        "d?g(?=e)": "j",
        "igh": "Y",
        "(?<=[aeiou])gh|(?<=.)h|(?<=[aeiou][^aeiou])e(?=d$)": "",
        "(?<=.[^aeiou])(?:ou?r|re|ar)(?=s?$)|(?<![aeiou])[eiuy]r(?![aeiouyr])": "R",
        "(?<=...)(?:ie|ey|ee|y|i)(?=s?$)|ee|ea|ie|ei": "I",
        f"ai|ay|ey|(?<![aeiou])a{_MAGIC_E}": "A",
        f"oo|ew|ue|eu|ui|(?<![aeiou])u{_MAGIC_E}": "U",
        f"oa|oe|ow$|o$|(?<![aeiou])o{_MAGIC_E}": "O",
        f"(?<![aeiou])[iy]{_MAGIC_E}": "Y",
        "ou|ow": "W",
        "au|aw": "o",
        "(?<=.)y": "i",
        "(?<=..)e(?=s?$)": "",
    }.items()
]
"""In order. A capital stands for a long vowel, or for a sound that has no letter of its own."""

_ENDINGS = frozenset(
    {"", "s", "es", "ed", "d", "ing", "e", "ly", "y", "er", "r", "est", "ness", "ies", "ied"}
)
_SHORTEST_STEM = 3


def sound(letters: str) -> str:
    """Of lower-case letters: all vowels are one, and silent and doubled letters are gone."""
    return _REPEATED.sub("", _SPECIAL.sub(_respelt, letters).translate(_MERGED))


def pronunciation(letters: str) -> str:
    """Finer than `sound`, as it tells vowels apart: "bale" is "bail", and not "ball"."""
    for pattern, read_as in _READINGS:
        letters = pattern.sub(read_as, letters)
    return _REPEATED.sub("", letters)


def are_forms_of_one_word(one: str, other: str) -> bool:
    """Whether they differ just in an ending that can be heard, or in an apostrophe."""
    bare = one.replace("'", ""), other.replace("'", "")
    if bare[0] == bare[1] or one.removesuffix("'s") == other.removesuffix("'s"):
        return one != other
    shared = Prefix.similarity(*bare)
    stems = range(max(shared - 1, _SHORTEST_STEM), shared + 1)
    inflected = any(_ENDINGS.issuperset(word[stem:] for word in bare) for stem in stems)
    return inflected and pronunciation(one) != pronunciation(other)


def consonants(sounds: str) -> str:
    """Without the vowels, and with voiced and unvoiced consonants as one."""
    return sounds.translate(_UNVOICED)


def _respelt(match: re.Match[str]) -> str:
    return _RESPELT.get(match[0], "")
