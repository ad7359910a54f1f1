"""Who spoke each word, from the speaker head's vectors."""

from tachy.speakers.live import LiveLabeller
from tachy.speakers.recording import label_words

__all__ = ["MAX_SPEAKERS", "LiveLabeller", "label_words"]

MAX_SPEAKERS = 32
