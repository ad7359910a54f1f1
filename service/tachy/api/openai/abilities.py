"""What the model can be asked for, as `/v1/models` tells it, so that a client offers only that."""

from typing import Any

from tachy.filters import number_words
from tachy.filters.figures import cardinals
from tachy.recognizer import Recognizer


def abilities(recognizer: Recognizer) -> dict[str, Any]:
    """`numbers` and `redact` hold if they work in some language of the model's, or if those are unknown."""
    languages = recognizer.languages
    return {
        "speakers": recognizer.labels_speakers,
        "languages": sorted(languages),
        "numbers": not languages or any(code in cardinals.LANGUAGES for code in languages),
        "redact": not languages or any(code in number_words.LANGUAGES for code in languages),
    }
