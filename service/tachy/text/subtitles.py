"""Transcripts as SubRip and WebVTT subtitles."""

import html
import math
from collections.abc import Iterator
from typing import NamedTuple

from tachy.text.transcript import Transcript, Word, join_words

__all__ = ["to_srt", "to_vtt"]

LINE_CHARACTERS = 42
MAX_CUE_MS = 7000
COMFORTABLE_CUE_MS = 1000
"""A shorter cue stays up this long, if the next one leaves it room."""


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    lines: list[str]
    channel: int | None


def to_srt(transcript: Transcript) -> str:
    blocks = []
    for number, cue in enumerate(_cues(transcript, label_in_text=True), start=1):
        text = "\n".join(cue.lines).translate(_SRT_MARKUP)
        blocks.append(f"{number}\n{_clock(cue.start_ms, ',')} --> {_clock(cue.end_ms, ',')}\n{text}\n\n")
    return "".join(blocks)


def to_vtt(transcript: Transcript) -> str:
    blocks = ["WEBVTT\n\n"]
    for cue in _cues(transcript, label_in_text=False):
        voice = "" if cue.channel is None else f"<v Channel {cue.channel}>"
        text = html.escape("\n".join(cue.lines), quote=False)
        blocks.append(f"{_clock(cue.start_ms, '.')} --> {_clock(cue.end_ms, '.')}\n{voice}{text}\n\n")
    return "".join(blocks)


# SubRip has no escapes, and players read <...> and {...} as styling.
_SRT_MARKUP = str.maketrans("<>{}", "\u2039\u203a()")


def _clock(ms: int, decimal_mark: str) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"


def _cues(transcript: Transcript, label_in_text: bool) -> list[Cue]:
    cues = []
    for segment in transcript.segments:
        label = f"[Channel {segment.channel}] " if label_in_text and segment.channel is not None else ""
        room = LINE_CHARACTERS - len(label)
        words = [part for word in segment.words for part in _broken_to_fit(word, room)]
        for group in _even_groups(words, label):
            start_ms, end_ms = round(group[0].start * 1000), round(group[-1].end * 1000)
            cues.append(Cue(start_ms, end_ms, _lines(group, label), segment.channel))
    cues.sort(key=lambda cue: cue.start_ms)
    return _timed(cues, round(transcript.duration * 1000))


def _broken_to_fit(word: Word, room: int) -> Iterator[Word]:
    text = " ".join(word.word.split())
    for first in range(0, len(text), room):
        start, end = (
            word.start + (word.end - word.start) * min(place / len(text), 1)
            for place in (first, first + room)
        )
        yield word._replace(word=text[first : first + room], start=start, end=end)


def _even_groups(words: list[Word], label: str) -> list[list[Word]]:
    """As few cues as will do, of about equal length, so that no word is left alone at the end."""
    fullest = _groups(words, label, math.inf)
    if len(fullest) > 1:
        for limit in range(len(join_words(words)) // len(fullest), 2 * LINE_CHARACTERS, 6):
            if len(groups := _groups(words, label, limit)) <= len(fullest):
                return groups
    return fullest


def _groups(words: list[Word], label: str, max_characters: float) -> list[list[Word]]:
    groups: list[list[Word]] = []
    for word in words:
        longer = [*groups[-1], word] if groups else []
        if (
            longer
            and (word.end - longer[0].start) * 1000 <= MAX_CUE_MS
            and len(join_words(longer)) <= max_characters
            and max(map(len, _lines(longer, label))) <= LINE_CHARACTERS
        ):
            groups[-1] = longer
        else:
            groups.append([word])
    return groups


def _lines(words: list[Word], label: str) -> list[str]:
    """One line if it fits, else the two most even ones."""
    whole = label + join_words(words)
    if len(whole) <= LINE_CHARACTERS:
        return [whole]
    pairs = ([label + join_words(words[:cut]), join_words(words[cut:])] for cut in range(1, len(words)))
    return min(pairs, key=lambda pair: max(map(len, pair)))


def _timed(cues: list[Cue], duration_ms: int) -> list[Cue]:
    """Give each cue a length, and keep those of one channel apart."""
    next_starts = []
    following: dict[int | None, int] = {}
    for cue in reversed(cues):
        next_starts.append(following.get(cue.channel, duration_ms))
        following[cue.channel] = cue.start_ms
    timed = []
    previous_end: dict[int | None, int] = {}
    for cue, next_start in zip(cues, reversed(next_starts), strict=True):
        start = max(cue.start_ms, previous_end.get(cue.channel, 0))
        end = min(max(cue.end_ms, start + COMFORTABLE_CUE_MS), next_start, start + MAX_CUE_MS)
        previous_end[cue.channel] = end = max(end, start + 1)
        timed.append(cue._replace(start_ms=start, end_ms=end))
    return sorted(timed, key=lambda cue: cue.start_ms)
