"""Hours of timed words in columns, given out a few minutes at a time.

As objects they would take five times the memory, and the interpreter could not give that back afterwards.
"""

from array import array
from collections.abc import Iterator

from tachy.text.subtitles import COMFORTABLE_CUE_MS, LONGEST_PAUSE_IN_A_CUE
from tachy.text.transcript import Transcript, Word, ends_sentence, join_words

PART_CHARACTERS = 8000
"""A part ends with the first sentence past this, or in any case at twice as much."""
_NO_SPEAKER = -1


class WordTable:
    def __init__(self) -> None:
        self.characters = 0
        """With a space after each word."""
        self._texts: list[str] = []
        self._spellings: dict[str, str] = {}
        self._starts, self._ends, self._speakers = array("d"), array("d"), array("h")

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, text: str, start: float, end: float, speaker: int | None) -> None:
        self.characters += len(text) + 1
        self._texts.append(self._spellings.setdefault(text, text))
        self._starts.append(start)
        self._ends.append(end)
        self._speakers.append(_NO_SPEAKER if speaker is None else speaker)

    def parts(self) -> Iterator[Transcript]:
        """For `subtitles`. There must be a word."""
        part: list[Word] = []
        size = 0
        for text, start, end, speaker in zip(
            self._texts, self._starts, self._ends, self._speakers, strict=True
        ):
            word = Word(text, start, end, 1.0, speaker=None if speaker == _NO_SPEAKER else speaker)
            if size >= PART_CHARACTERS and (size >= 2 * PART_CHARACTERS or _no_cue_joins(part, word)):
                yield Transcript(join_words(part), part, start)
                part, size = [], 0
            part.append(word)
            size += len(text) + 1
        yield Transcript(join_words(part), part, part[-1].end + COMFORTABLE_CUE_MS / 1000)


def _no_cue_joins(words: list[Word], following: Word) -> bool:
    last = words[-1]
    return (
        following.speaker != last.speaker
        or following.start - last.end >= LONGEST_PAUSE_IN_A_CUE
        or (following.word[0].isalnum() and ends_sentence(words, following))
    )
