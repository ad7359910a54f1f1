"""The warning about speech that got no words."""

from collections.abc import Iterable

from tachy.recordings.gaps import MIN_GAP_SECONDS
from tachy.recordings.second_hearing import Span
from tachy.text.transcript import Word

MAX_SPANS_NAMED = 20


class WordlessSpeech:
    """Of one channel."""

    def __init__(self) -> None:
        self._spans: list[Span] = []

    def add(self, spans: Iterable[Span], words: list[Word]) -> None:
        """A piece's spans, in order. The piece before may have supplied `words` for the start of one."""
        for start, end in spans:
            covered = [word.end for word in words if start < (word.start + word.end) / 2 < end]
            if covered and end - covered[-1] < MIN_GAP_SECONDS:
                continue
            first = covered[-1] if covered else start
            if self._spans and first - self._spans[-1][1] < MIN_GAP_SECONDS and not covered:
                first = self._spans.pop()[0]
            self._spans.append((first, end))

    def warnings(self, channel: int | None) -> tuple[str, ...]:
        if not self._spans:
            return ()
        times = ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in self._spans[:MAX_SPANS_NAMED])
        if (more := len(self._spans) - MAX_SPANS_NAMED) > 0:
            times += f" and {more} more up to {self._spans[-1][1]:.1f} s"
        where = "" if channel is None else f" on channel {channel}"
        return (f"Words may be missing{where}: the model wrote none for what sounds like speech at {times}.",)
