"""A result as text, a JSON line or subtitles."""

import json
from typing import Any, Literal

from tachy.batch.inputs import Item
from tachy.text.subtitles import to_srt, to_vtt
from tachy.text.transcript import Transcript, Word, detects_language
from tachy.text.turns import as_text

Format = Literal["text", "jsonl", "srt", "vtt"]
Outcome = Transcript | str
"""A transcript, or why there is none."""

SUFFIXES: dict[Format, str] = {"text": ".txt", "jsonl": ".jsonl", "srt": ".srt", "vtt": ".vtt"}


def render(item: Item, outcome: Outcome, format: Format, *, one_line: bool = False) -> bytes:
    """As text, a failure is an empty line, which keeps line N for input N."""
    if format == "jsonl":
        return json_line(_record(item, outcome))
    if isinstance(outcome, str):
        return b"\n"
    if format != "text":
        return (to_srt if format == "srt" else to_vtt)(outcome).encode()
    return as_text(outcome, one_line=one_line).encode() + b"\n"


def json_line(record: dict[str, Any]) -> bytes:
    # A file name that is not UTF-8 becomes JSON escapes, which Python reads back to the same name.
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def word_records(words: list[Word]) -> list[dict[str, Any]]:
    records = [
        {"word": word, "start": start, "end": end, "confidence": round(confidence, 4)}
        for word, start, end, confidence, _ in words
    ]
    if words and words[0].channel is not None:
        for record, word in zip(records, words, strict=True):
            record["channel"] = word.channel
    if words and words[0].speaker is not None:
        for record, word in zip(records, words, strict=True):
            record["speaker"] = word.speaker
    return records


def _record(item: Item, outcome: Outcome) -> dict[str, Any]:
    record: dict[str, Any] = {"audio_filepath": item.name}
    if item.offset is not None:
        record["offset"] = item.offset
    if isinstance(outcome, str):
        return record | {"error": f"{item.place}: {outcome}" if item.problem and item.place else outcome}
    record |= {"duration": round(outcome.duration, 3), "text": outcome.text}
    record["words"] = word_records(outcome.words)
    if outcome.channels:
        record["channels"] = [{"channel": n, "text": one.text} for n, one in enumerate(outcome.channels)]
    if outcome.language or detects_language(outcome):
        record["language"] = outcome.language
    if outcome.warnings:
        record["warnings"] = outcome.warnings
    return record
