"""A word of a transcript: a tuple of five fields, which may also know its speaker."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, Self

MAX_SPEAKERS = 32
"""That a caller can ask for, or that are found in one channel."""

_new = tuple.__new__


class _Fields(NamedTuple):
    word: str
    """With its capitals and punctuation, if the model writes them."""
    start: float
    end: float
    confidence: float
    """The model's probability for the least likely token of the word."""
    channel: int | None = None
    """Counted from 0, when channels are transcribed separately."""


class Word(_Fields):
    """As with the later fields of `os.stat_result`, unpacking and comparing leave `speaker` out.

    A tuple has no room beside its fields, so each speaker's words have a subclass that holds the number.
    """

    __slots__ = ()

    speaker: int | None = None
    """Counted from 0 in order of first word, when speakers are asked for."""

    def __new__(
        cls,
        word: str,
        start: float,
        end: float,
        confidence: float,
        channel: int | None = None,
        speaker: int | None = None,
    ) -> Self:
        return _new(cls if speaker is None else _type_for(speaker), (word, start, end, confidence, channel))

    def _replace(self, /, **changes: Any) -> Self:
        kind = _type_for(changes.pop("speaker")) if "speaker" in changes else type(self)
        word: Self = _new(kind, map(changes.pop, self._fields, self))
        if changes:
            raise ValueError(f"Got unexpected field names: {list(changes)!r}")
        return word

    __replace__ = _replace


class _SpeakersWord(Word):
    __slots__ = ()

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"speaker": self.speaker}

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, speaker={self.speaker!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Word, (*self, self.speaker)


@cache
def _type_for(speaker: int | None) -> Any:
    if speaker is None:
        return Word
    return type("Word", (_SpeakersWord,), {"__slots__": (), "speaker": int(speaker)})


def with_speakers(words: Iterable[Word], speakers: Iterable[int | None]) -> list[Word]:
    return [_new(_type_for(speaker), word) for word, speaker in zip(words, speakers, strict=True)]
