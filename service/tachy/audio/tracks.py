"""Which of a file's audio tracks to hear."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tachy.audio.errors import AudioError

_MOST_LISTED = 12


class TrackInfo(NamedTuple):
    language: str | None
    """As the file tags it, usually in three letters: `ger`, `deu`."""
    default: bool = False
    commentary: bool = False
    decodable: bool = True


class TrackChoice(NamedTuple):
    number: int | None = None
    """Among the audio tracks, from 0."""
    language: str | None = None

    def among(self, tracks: Sequence[TrackInfo], warn: Callable[[str], None]) -> int:
        """The numbered one, else one in the language, else the one flagged default, else the first."""
        if self.number is not None:
            if self.number >= len(tracks):
                raise AudioError(f"There is no audio track {self.number}. {_described(tracks)}")
            return self.number
        if len(tracks) == 1:
            return 0
        wanted = _two_letter_code(self.language)
        matches = [wanted is not None and _two_letter_code(track.language) == wanted for track in tracks]

        def merit(number: int) -> tuple[bool, ...]:
            track = tracks[number]
            return track.decodable, matches[number], track.default, not track.commentary

        chosen = max(range(len(tracks)), key=merit)
        if not matches[chosen] or sum(matches) > 1:
            warn(f"{_described(tracks)} Track {chosen} was used. Give a track or a language for another.")
        return chosen

    def check_single(self) -> None:
        """For audio that can hold only one track."""
        if self.number:
            self.among([TrackInfo(None)], lambda message: None)


ANY_TRACK = TrackChoice()


def _two_letter_code(tag: str | None) -> str | None:
    """Or a longer one, for a language that has none. None for `und` and for what is no code."""
    if not tag:
        return None
    from langcodes import Language  # Slow to import, and few files have several tracks.

    try:
        return Language.get(tag).language
    except ValueError:
        return None


def _described(tracks: Sequence[TrackInfo]) -> str:
    if len(tracks) == 1:
        return "The audio has only track 0."
    names = [
        f"{number} ({code})" if (code := _two_letter_code(track.language)) else str(number)
        for number, track in enumerate(tracks[:_MOST_LISTED])
    ]
    more = " and more" if len(tracks) > _MOST_LISTED else ""
    return f"The file has {len(tracks)} audio tracks: {', '.join(names)}{more}."
