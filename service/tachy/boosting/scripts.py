"""Keeping the greedy step to a language's script, for a model that takes no language prompt."""

import unicodedata

import numpy as np

from tachy_engines.phrase_graph import MOVE, ScriptRule
from tachy_engines.vocabulary import Vocabulary

SCRIPT_BONUS = 10.0
"""In logits: enough for a short or unclear clip, and too little to garble clear speech in another script."""

_NOT_LATIN = {"bg": "CYRILLIC", "ru": "CYRILLIC", "uk": "CYRILLIC", "el": "GREEK"}
"""Among the languages that a model without prompts is known to have."""

_AT_START, _IN_WORD, _BETWEEN_WORDS, _IN_OTHER_SCRIPT = _STATES = range(4)


def script_of(language: str) -> str:
    """As Unicode's names of letters have it."""
    return _NOT_LATIN.get(language, "LATIN")


def script_rule(vocabulary: Vocabulary, script: str, bonus: float = SCRIPT_BONUS) -> ScriptRule | None:
    """Letters of another script give way to those of `script`. None if the model has no choice.

    Once the text is in the script, a word may start in Latin letters, as names do. And once the model has
    insisted on another script it may stay there, since words that mix two help nobody.
    """
    scripts = np.array([*map(_script_of_text, vocabulary.surfaces), ""])
    own = scripts == script
    other = ~own & (scripts != "")
    if not (own.any() and other.any()):
        return None
    latin = other & (scripts == "LATIN")
    moves = np.zeros((len(_STATES), len(scripts)), MOVE)
    targets, ranks = moves["target"], moves["rank"]
    targets[:] = [[_AT_START], [_BETWEEN_WORDS], [_BETWEEN_WORDS], [_IN_OTHER_SCRIPT]]
    targets[:, own], targets[:, other] = _IN_WORD, _IN_OTHER_SCRIPT
    ranks[:, own], ranks[:, other] = 1, -1
    ranks[_IN_WORD, latin & [*vocabulary.starts_word, False]] = 0
    ranks[_BETWEEN_WORDS, latin] = 0
    ranks[_IN_OTHER_SCRIPT] = 0
    return ScriptRule(moves, bonus)


def _script_of_text(text: str) -> str:
    letter = next(filter(str.isalpha, text), None)
    return unicodedata.name(letter, "").partition(" ")[0] if letter else ""
