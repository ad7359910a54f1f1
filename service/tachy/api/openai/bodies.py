"""A transcript as OpenAI's answers."""

import math
import zlib
from collections.abc import Collection, Sequence
from itertools import starmap
from string import ascii_uppercase
from typing import Any

from tachy.text.languages import DETECT
from tachy.text.transcript import Segment, Transcript, Word, detects_language, join_words

_LEAST_CONFIDENCE = 1e-9


def delta_after(previous: Word | None, words: Sequence[Word]) -> str:
    """The text of `words` with the space that joins it on, so that deltas add up to the transcript."""
    if previous is None:
        return join_words(words)
    return join_words([previous, *words])[len(previous.word) :]


def timed_words(words: Sequence[Word]) -> list[dict[str, Any]]:
    entries = [{"word": word.word, "start": word.start, "end": word.end} for word in words]
    return _with_speakers(entries, words)


def _with_speakers(entries: list[dict[str, Any]], parts: Sequence[Word | Segment]) -> list[dict[str, Any]]:
    if parts and parts[0].speaker is not None:
        for entry, part in zip(entries, parts, strict=True):
            entry["speaker"] = part.speaker
    return entries


def logprobs(words: Sequence[Word], previous: Word | None = None) -> list[dict[str, Any]]:
    """One entry for each word."""
    entries = []
    for word in words:
        token = delta_after(previous, [word])
        entries.append({"token": token, "logprob": _logprob(word), "bytes": list(token.encode())})
        previous = word
    return entries


def usage(seconds: float) -> dict[str, Any]:
    # Whole seconds, as OpenAI gives them: typed clients read an integer.
    return {"type": "duration", "seconds": math.ceil(seconds)}


def verbose(transcript: Transcript, granularities: Collection[str], language: str | None) -> dict[str, Any]:
    asked = None if (language or "").lower() in DETECT or detects_language(transcript) else language
    body = {
        "task": "transcribe",
        "language": transcript.language or asked or "unknown",
        "duration": transcript.duration,
        "text": transcript.text,
        "segments": _with_speakers([*starmap(_segment, enumerate(transcript.segments))], transcript.segments),
        "usage": usage(transcript.duration),
    }
    if "word" in granularities:
        body["words"] = timed_words(transcript.words)
    return body


def diarized(transcript: Transcript) -> dict[str, Any]:
    return {
        "task": "transcribe",
        "duration": transcript.duration,
        "text": transcript.text,
        "segments": diarized_segments(transcript),
        "usage": usage(transcript.duration),
    }


def diarized_segments(transcript: Transcript) -> list[dict[str, Any]]:
    """Each is also an event of a streamed answer."""
    return [
        {
            "type": "transcript.text.segment",
            "id": f"seg_{index}",
            "start": segment.start,
            "end": segment.end,
            "text": segment.text,
            "speaker": _letters(segment.speaker or 0),
        }
        for index, segment in enumerate(transcript.segments)
    ]


def _letters(speaker: int) -> str:
    """A to Z, then AA."""
    rounds, letter = divmod(speaker, len(ascii_uppercase))
    return (_letters(rounds - 1) if rounds else "") + ascii_uppercase[letter]


def _segment(index: int, segment: Segment) -> dict[str, Any]:
    text = segment.text.encode()
    return {
        "id": index,
        "seek": 0,
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "tokens": [],
        "temperature": 0.0,
        "avg_logprob": round(sum(map(_logprob, segment.words)) / len(segment.words), 4),
        "compression_ratio": round(len(text) / len(zlib.compress(text)), 4),
        "no_speech_prob": 0.0,
    }


def _logprob(word: Word) -> float:
    return round(math.log(max(word.confidence, _LEAST_CONFIDENCE)), 4)
