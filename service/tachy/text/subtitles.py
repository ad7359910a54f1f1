"""Transcripts as SubRip and WebVTT subtitles."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, starmap
from typing import Literal, NamedTuple

from tachy.text.clauses import BreakCosts
from tachy.text.cue_layout import LINE_CHARACTERS, MAX_CUE_MS, lay_out
from tachy.text.transcript import Segment, Transcript, Word, ends_sentence, join_words
from tachy.text.turns import voice_name

__all__ = ["to_srt", "to_vtt"]

Names = Mapping[int, str]

LONGEST_SENTENCE = 2000
"""Words that are laid out at once. A model that writes no punctuation may never end one."""
LONGEST_PAUSE_IN_A_CUE = 2.0
COMFORTABLE_CUE_MS = 1000
"""A shorter cue stays up this long, if the next one leaves it room."""
WIDEST_LABEL = LINE_CHARACTERS // 2
"""What a long name takes beyond this makes its line too long, so that words need not be broken."""

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Terminals obey the first two ranges, the next two reorder a line, and the last cannot be encoded."""


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    lines: list[str]
    channel: int | None
    voice: str | None


def to_srt(transcript: Transcript, names: Names | None = None) -> str:
    """`names` stand in for the speakers' numbers."""
    return "".join(subtitles([transcript], "srt", names))


def to_vtt(transcript: Transcript, names: Names | None = None) -> str:
    """`names` stand in for the speakers' numbers."""
    return "".join(subtitles([transcript], "vtt", names))


def subtitles(
    parts: Iterable[Transcript], format: Literal["srt", "vtt"], names: Names | None = None
) -> Iterator[str]:
    """The text, a cue at a time. A part's `duration` is the time at which the next one starts."""
    cues = (cue for part in parts for cue in _timed_cues(part, names or {}, label_in_text=format == "srt"))
    if format == "srt":
        return starmap(_srt_block, enumerate(cues, start=1))
    return chain(["WEBVTT\n\n"], map(_vtt_block, cues))


def _srt_block(number: int, cue: Cue) -> str:
    text = "\n".join(cue.lines).translate(_SRT_MARKUP)
    return f"{number}\n{_clock(cue.start_ms, ',')} --> {_clock(cue.end_ms, ',')}\n{text}\n\n"


def _vtt_block(cue: Cue) -> str:
    voice = f"<v {html.escape(cue.voice, quote=False)}>" if cue.voice else ""
    text = html.escape("\n".join(cue.lines), quote=False)
    return f"{_clock(cue.start_ms, '.')} --> {_clock(cue.end_ms, '.')}\n{voice}{text}\n\n"


# SubRip has no escapes, and players read <...> and {...} as styling.
_SRT_MARKUP = str.maketrans("<>{}", "\u2039\u203a()")


def _clock(ms: int, decimal_mark: str) -> str:
    return f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"


def _timed_cues(transcript: Transcript, names: Names, label_in_text: bool) -> list[Cue]:
    cues = sorted(_cues(transcript, names, label_in_text), key=lambda cue: cue.start_ms)
    return _timed(cues, round(transcript.duration * 1000))


def _cues(transcript: Transcript, names: Names, label_in_text: bool) -> Iterator[Cue]:
    costs = BreakCosts(transcript.words)
    plain_names: dict[int | None, str] = {speaker: _plain(name) for speaker, name in names.items()}
    for sentence in _sentences(transcript.segments):
        channel, speaker = sentence[0].channel, sentence[0].speaker
        voice = plain_names.get(speaker) or voice_name(sentence[0])
        label = f"[{voice}] " if label_in_text and voice else ""
        width = min(len(label), WIDEST_LABEL)
        parts = (part for word in sentence for part in _broken_to_fit(word, LINE_CHARACTERS - width))
        while words := list(islice(parts, LONGEST_SENTENCE)):
            for lines in lay_out(words, costs.between(words), width):
                start_ms, end_ms = round(lines[0][0].start * 1000), round(lines[-1][-1].end * 1000)
                first, *rest = map(join_words, lines)
                yield Cue(start_ms, end_ms, [label + first, *rest], channel, voice)


def _sentences(segments: list[Segment]) -> list[list[Word]]:
    """Segments, joined again where a speaker only hesitated: that may be just after "the"."""
    sentences: list[list[Word]] = []
    latest: dict[int | None, list[Word]] = {}
    for segment in segments:
        before = latest.get(segment.channel)
        if (
            before
            and before[-1].speaker == segment.speaker
            and segment.start - before[-1].end < LONGEST_PAUSE_IN_A_CUE
            and not ends_sentence(before, segment.words[0])
        ):
            before += segment.words
        else:
            sentences.append(list(segment.words))
            latest[segment.channel] = sentences[-1]
    return sentences


def _plain(text: str) -> str:
    """On one line, and with nothing that a terminal or a player would obey."""
    return " ".join(_CONTROLS.sub("", " ".join(text.split())).split())


def _broken_to_fit(word: Word, room: int) -> Iterator[Word]:
    text = word.word
    if 0 < len(text) <= room and text.isprintable() and " " not in text:
        yield word
        return
    text = _plain(text)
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
