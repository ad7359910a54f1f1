"""Transcripts as SubRip and WebVTT subtitles."""

import html
from collections.abc import Iterator
from typing import NamedTuple

from tachy.text.clauses import BreakCosts
from tachy.text.cue_layout import LINE_CHARACTERS, MAX_CUE_MS, lay_out
from tachy.text.transcript import Segment, Transcript, Word, ends_sentence, join_words

__all__ = ["to_srt", "to_vtt"]

LONGEST_PAUSE_IN_A_CUE = 2.0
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
    cues, costs = [], BreakCosts(transcript.words)
    for sentence in _sentences(transcript.segments):
        channel = sentence[0].channel
        label = f"[Channel {channel}] " if label_in_text and channel is not None else ""
        words = [part for word in sentence for part in _broken_to_fit(word, LINE_CHARACTERS - len(label))]
        for lines in lay_out(words, costs.between(words), len(label)) if words else ():
            start_ms, end_ms = round(lines[0][0].start * 1000), round(lines[-1][-1].end * 1000)
            first, *rest = map(join_words, lines)
            cues.append(Cue(start_ms, end_ms, [label + first, *rest], channel))
    cues.sort(key=lambda cue: cue.start_ms)
    return _timed(cues, round(transcript.duration * 1000))


def _sentences(segments: list[Segment]) -> list[list[Word]]:
    """Segments, joined again where a speaker only hesitated: that may be just after "the"."""
    sentences: list[list[Word]] = []
    latest: dict[int | None, list[Word]] = {}
    for segment in segments:
        before = latest.get(segment.channel)
        if (
            before
            and segment.start - before[-1].end < LONGEST_PAUSE_IN_A_CUE
            and not ends_sentence(before, segment.words[0])
        ):
            before += segment.words
        else:
            sentences.append(list(segment.words))
            latest[segment.channel] = sentences[-1]
    return sentences


def _broken_to_fit(word: Word, room: int) -> Iterator[Word]:
    text = " ".join(word.word.split())
    for first in range(0, len(text), room):
        start, end = (
            word.start + (word.end - word.start) * min(place / len(text), 1)
            for place in (first, first + room)
        )
        yield word._replace(word=text[first : first + room], start=start, end=end)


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
