"""Speakers on a socket, each of whose channels is a stream that counts its own from 0."""

from tachy.live.results import LiveResult
from tachy.text.word import Word, with_speakers


class SocketSpeakers:
    def __init__(self) -> None:
        self._numbers: dict[tuple[int, int | None], int] = {}
        self._latest: dict[int, int | None] = {}

    def numbered(self, channel: int, result: LiveResult) -> list[Word]:
        """Across channels. Clients expect a speaker on interim words too: those get the channel's latest."""
        own = [word.speaker if result.is_final else self._latest.get(channel, 0) for word in result.words]
        if own:
            self._latest[channel] = own[-1]
        numbers = self._numbers
        return with_speakers(result.words, [numbers.setdefault((channel, one), len(numbers)) for one in own])
