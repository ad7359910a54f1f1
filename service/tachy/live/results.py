"""What a stream gives back."""

from collections.abc import Iterable
from typing import NamedTuple

from tachy.text.transcript import Transcript, Word, join_words


class LiveResult(NamedTuple):
    """What was said from `start` to `end`. The next result starts at the end of the last final one."""

    text: str
    words: list[Word]
    start: float
    end: float
    is_final: bool
    """A final result never changes. An interim one is replaced by the next result."""
    ends_utterance: bool
    """A pause, `finalize` or `finish` follows."""
    flushed: bool
    """It answers one call of `finalize` or `finish`, and ends where the audio then stood. May be empty."""
    settled: int
    """So many characters of `text` will start the next result's text too. In a final, all of them."""
    attached: bool
    """Its first word belongs to the last word of the final before, with no space: a late comma, say."""
    language: str | None


def join_results(results: Iterable[LiveResult]) -> Transcript:
    """The transcript that a stream's final results add up to."""
    words: list[Word] = []
    duration, language = 0.0, None
    for result in results:
        if not result.is_final:
            continue
        added = result.words
        if result.attached and words:
            last, (rest, *added) = words[-1], added
            confidence = min(last.confidence, rest.confidence)
            end = rest.end if is_spoken(rest) else last.end
            words[-1] = last._replace(word=last.word + rest.word, end=end, confidence=confidence)
        words += added
        duration, language = result.end, result.language or language
    return Transcript(join_words(words), words, duration, language)


def is_spoken(word: Word) -> bool:
    return word.word.isalnum() or any(character.isalnum() for character in word.word)
