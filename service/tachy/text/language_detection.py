"""Which of a model's languages a text is in."""

import re
import threading
from copy import copy
from functools import cache
from itertools import islice
from typing import Any

FEWEST_WORDS = 3
LEAST_PROBABILITY = 0.2

_WORD = re.compile(r"[^\W\d_]\S*")
_EXCERPTS, _EXCERPT_CHARACTERS = 10, 100
_loading = threading.Lock()


def detect_language(text: str, candidates: tuple[str, ...]) -> str | None:
    """None if the text is too short to tell. The first call that has a choice takes about a second."""
    if len(list(islice(_WORD.finditer(text), FEWEST_WORDS))) < FEWEST_WORDS:
        return None
    if len(candidates) == 1:
        return candidates[0]
    with _loading:
        identifier = _identifier_among(candidates)
    language, probability = identifier.classify(_excerpts(text))
    return language if probability >= LEAST_PROBABILITY else None


def load_ahead() -> None:
    """Spend that second on another thread, as while a model loads."""

    def load() -> None:
        with _loading:
            _identifier()

    threading.Thread(target=load, name="tachy-languages", daemon=True).start()


def _excerpts(text: str) -> str:
    """From all over a long text, so that a greeting in another language does not decide."""
    if len(text) <= _EXCERPTS * _EXCERPT_CHARACTERS:
        return text
    starts = (len(text) * index // _EXCERPTS for index in range(_EXCERPTS))
    return " ".join(text[start : start + _EXCERPT_CHARACTERS] for start in starts)


@cache
def _identifier_among(candidates: tuple[str, ...]) -> Any:
    identifier = copy(_identifier())
    identifier.set_languages(candidates)
    return identifier


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
