"""What recognition gives back. Times are seconds from the start of the audio."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple, cast

from tachy.text.language_detection import detect_language
from tachy.text.word import Word as Word

SEGMENT_PAUSE_SECONDS = 0.6
MAX_SEGMENT_SECONDS = 30.0

UNSPACED_SCRIPTS = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
"""Chinese and Japanese, as ranges for a character class. They put no space between words."""

_TEXT = itemgetter(0)
_SPACE_IN_UNSPACED_TEXT = re.compile(f"(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])")
_SENTENCE_END = re.compile("[.?!\u2026\u3002\uff01\uff1f\u061f\u0964][\"')\\]\u201d\u2019\u00bb]*$")
_CLOSING_MARKS = re.compile("[)\\]\u201d\u00bb]+")
"""French sets them off with a space, which makes them words."""
_ABBREVIATION = re.compile(r"(?i:mrs?|ms|dra?|prof|st|vs|sra?|nr)\.|[A-HJ-Z]\.|([^\W\d]\.){2,}")
_ORDINAL = re.compile(r"\d{1,4}\.")
_AFTER_GERMAN_ORDINAL = re.compile(
    r"(Januar|Februar|März|April|Mai|Ju[nl]i|August|September|Oktober|November|Dezember|Jahrhunderts?)\b"
)


class Segment(NamedTuple):
    """A sentence, or a stretch of speech between pauses, by one speaker."""

    text: str
    start: float
    end: float
    words: list[Word]
    channel: int | None = None

    @property
    def speaker(self) -> int | None:
        return self.words[0].speaker if self.words else None


class _DetectedOnFirstRead:
    """Stands behind `Transcript.language`, and is reached only where `detecting_language` took that away."""

    def __get__(self, transcript: "Transcript | None", owner: type) -> str | None:
        if transcript is None:
            return None  # The field's default.
        fields = vars(transcript)
        return fields.setdefault("language", detect_language(transcript.text, fields["_candidates"]))


@dataclass(frozen=True)
class Transcript:
    text: str
    words: list[Word]
    duration: float
    language: str | None = cast(None, _DetectedOnFirstRead())
    """A tag such as `en` or `en-US`: the model's, the caller's, or that of the text. None if unknown."""
    warnings: tuple[str, ...] = ()
    channels: tuple["Transcript", ...] = ()
    """One transcript for each channel, when they are transcribed separately."""

    @cached_property
    def segments(self) -> list[Segment]:
        return segments_of(self.words)


def detecting_language(transcript: Transcript, candidates: tuple[str, ...]) -> Transcript:
    """Have a new transcript that names no language, and its channels, detect one when it is first read."""
    if candidates and transcript.language is None:
        fields = vars(transcript)
        del fields["language"]
        fields["_candidates"] = candidates
        for channel in transcript.channels:
            detecting_language(channel, candidates)
    return transcript


def detects_language(transcript: Transcript) -> bool:
    """Whether its language comes from its text. Asking costs no detection."""
    return "_candidates" in vars(transcript)


def with_warnings(transcript: Transcript, warnings: tuple[str, ...]) -> Transcript:
    """`dataclasses.replace` would read the language."""
    changed = copy(transcript)
    vars(changed)["warnings"] = warnings
    return changed


def join_words(words: Iterable[Word]) -> str:
    text = " ".join(map(_TEXT, words))
    return text if text.isascii() else _SPACE_IN_UNSPACED_TEXT.sub("", text)


def is_spaced(word: Word, following: Word) -> bool:
    """Whether `join_words` puts a space between them."""
    return not _SPACE_IN_UNSPACED_TEXT.match(f"{word.word[-1:]} {following.word[:1]}", 1)


def rewritten(run: Sequence[Word], text: str) -> list[Word]:
    """Words keep their times if there are as many as before, and else share the run's evenly."""
    parts = text.split()
    if len(parts) == len(run):
        return [word._replace(word=part) for word, part in zip(run, parts, strict=True)]
    start, end, confidence = run[0].start, run[-1].end, min([word.confidence for word in run])
    cuts = [min(round(start + (end - start) * n / len(parts), 3), end) for n in range(1, len(parts))]
    return [
        run[0]._replace(word=part, start=begins, end=ends, confidence=confidence)
        for part, (begins, ends) in zip(parts, pairwise([start, *cuts, end]), strict=False)
    ]


def mean_confidence(words: Sequence[Word]) -> float:
    return sum(word.confidence for word in words) / len(words) if words else 0.0


def segments_of(words: Sequence[Word]) -> list[Segment]:
    """In order of their starts. No segment mixes channels or speakers."""
    segments = [
        Segment(join_words(part), part[0].start, part[-1].end, part, channel)
        for channel, group in groupby(sorted(words, key=lambda word: word.channel or 0), lambda w: w.channel)
        for sentence in _sentences(group)
        for part in _shortened(sentence)
    ]
    return sorted(segments, key=lambda segment: segment.start)


def combine_channels(channels: Sequence[Transcript], warnings: tuple[str, ...]) -> Transcript:
    """A conversation: the segments of all channels in order of their starts, each one whole."""
    segments = segments_of([word for channel in channels for word in channel.words])
    words = [word for segment in segments for word in segment.words]
    language = next((channel.language for channel in channels if channel.language), None)
    duration = max(channel.duration for channel in channels)
    return Transcript(join_words(words), words, duration, language, warnings, tuple(channels))


def ends_sentence(words: Sequence[Word], following: Word) -> bool:
    word = words[-2] if len(words) > 1 and _CLOSING_MARKS.fullmatch(words[-1].word) else words[-1]
    return bool(_SENTENCE_END.search(word.word)) and not is_abbreviation(word, following)


def is_abbreviation(word: Word, following: Word) -> bool:
    """Whether its full stop ends no sentence, as in "Dr. Lee" and "am 3. Mai"."""
    if _ORDINAL.fullmatch(word.word):
        return following.word[:1].islower() or bool(_AFTER_GERMAN_ORDINAL.match(following.word))
    return bool(_ABBREVIATION.fullmatch(word.word))


def _sentences(words: Iterable[Word]) -> Iterable[list[Word]]:
    sentence: list[Word] = []
    for word in words:
        if sentence and _breaks_between(sentence, word):
            yield sentence
            sentence = []
        sentence.append(word)
    if sentence:
        yield sentence


def _breaks_between(sentence: list[Word], following: Word) -> bool:
    if following.speaker != sentence[-1].speaker:
        return True
    if _CLOSING_MARKS.fullmatch(following.word):
        return False
    if round(following.start - sentence[-1].end, 3) >= SEGMENT_PAUSE_SECONDS:
        return True
    return ends_sentence(sentence, following)


def _shortened(words: list[Word]) -> Iterable[list[Word]]:
    """Break speech that has neither punctuation nor pauses at its widest gaps."""
    first = 0
    for last, word in enumerate(words):
        while last > first and word.end - words[first].start > MAX_SEGMENT_SECONDS:
            places = range(first + (last - first) // 3 + 1, last + 1)
            cut = max(places, key=lambda place: words[place].start - words[place - 1].end)
            yield words[first:cut]
            first = cut
    yield words[first:]
