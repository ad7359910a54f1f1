"""A stream's speakers. A word gets its label when it becomes final."""

from tachy.pipeline.request import Speakers
from tachy.pipeline.voice_track import VoiceTrack
from tachy.text.transcript import Word
from tachy.text.word import with_speakers

UNSETTLED_SECONDS = 30
"""A listener's words settle well within this time."""


class StreamVoices:
    """It lasts through every turn of its stream."""

    def __init__(self, frame_samples: int, speakers: Speakers) -> None:
        from tachy.speakers import LiveLabeller

        self.track = VoiceTrack(frame_samples)
        self._labeller = LiveLabeller(None if speakers == "auto" else speakers)

    def labelled(self, words: list[Word]) -> list[Word]:
        return with_speakers(words, self._labeller.label(words, *self.track.over(words)))

    def forget(self, until: float, first_waiting: float) -> None:
        """Given how far the stream has been heard, and the start of the first settled word not yet final."""
        self.track.forget(min(until - UNSETTLED_SECONDS, first_waiting))
