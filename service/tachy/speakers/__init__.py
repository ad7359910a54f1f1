"""Who spoke each word, from the speaker head's vectors."""

from tachy.speakers.live import LiveLabeller
from tachy.speakers.recording import label_words

__all__ = ["LiveLabeller", "label_words"]
