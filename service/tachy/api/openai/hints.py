"""OpenAI's ways to steer a model, as phrases to boost and one language."""

import re

from tachy.boosting.booster import MAX_PHRASE_CHARACTERS, MAX_PHRASES

MAX_PROMPT_PHRASE_WORDS = 4
MAX_PROMPT_BREAKS = 4 * MAX_PHRASES
"""What follows is one long part."""
_PHRASE_BREAK = re.compile(r"[,;:\n\u3001\u3002\uff0c]|[.?!](?:\s|$)")


def prompt_phrases(prompt: str, warnings: list[str]) -> list[str]:
    """A transducer reads no prompt, but the usual one is a list of names and terms, which can be boosted."""
    parts = [part.strip() for part in _PHRASE_BREAK.split(prompt, MAX_PROMPT_BREAKS) if part.strip()]
    phrases = [
        part
        for part in parts
        if len(part) <= MAX_PHRASE_CHARACTERS and len(part.split()) <= MAX_PROMPT_PHRASE_WORDS
    ]
    if len(phrases) < len(parts):
        warnings.append(
            f"`prompt` is read as a list of phrases to boost, so its parts of over {MAX_PROMPT_PHRASE_WORDS} "
            "words had no effect. Separate names and terms with commas."
        )
    return phrases


def one_language(languages: list[str], warnings: list[str]) -> str | None:
    if len(set(languages)) > 1:
        warnings.append("`languages` had no effect: give one language, or none to leave it to the model.")
        return None
    return languages[0] if languages else None
