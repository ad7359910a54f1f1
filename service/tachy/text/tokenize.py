"""People's text as the tokens that a model would write for it."""

import re
import unicodedata
from functools import cache

from tachy_engines.vocabulary import FINAL_SIGMA, Vocabulary

_PLAIN_MARKS = str.maketrans("\u2018\u2019\u02bc\u201c\u201d", "'''\"\"")
_COMMA_BELOW = str.maketrans("şţŞŢ", "șțȘȚ")
"""Romanian is often typed with a cedilla in its place."""
_TAG = re.compile("<.+>")


class Labeller:
    """Keeps the capitals, accents and punctuation that the vocabulary has, and evens out the rest."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        surfaces = (
            text
            for token, text in enumerate(vocabulary.surfaces)
            if token != vocabulary.unknown and not _TAG.fullmatch(text)
        )
        self._characters = frozenset(" " + FINAL_SIGMA * vocabulary.lacks_final_sigma).union(*surfaces)
        self._nearest = cache(self._find_nearest)

    def spelling(self, text: str) -> str | None:
        """None if it has a letter or a digit that the model cannot write."""
        parts = [
            self._nearest(character)
            for character in unicodedata.normalize("NFKC", text.translate(_PLAIN_MARKS))
        ]
        if None in parts:
            return None
        words = "".join(part for part in parts if part).split()
        if "." not in self._characters:  # Such a model has an apostrophe, but no quotation marks.
            words = [word.strip("'") for word in words]
        return " ".join(filter(None, words))

    def tokens(self, text: str) -> list[int] | None:
        spelling = self.spelling(text)
        return None if spelling is None else self._vocabulary.encode(spelling)

    def _find_nearest(self, character: str) -> str | None:
        decomposed = unicodedata.normalize("NFKD", character)
        plain = "".join(part for part in decomposed if not unicodedata.combining(part))
        for candidate in (
            character,
            character.translate(_COMMA_BELOW),
            character.lower(),
            plain,
            plain.casefold(),
            plain.upper(),
        ):
            if self._characters.issuperset(candidate):
                return candidate
        category = unicodedata.category(character)
        if category[0] in "LN":
            return character if self._vocabulary.byte_fallback else None
        return "" if category == "Cf" or character == "'" else " "
