"""The query of `/v1/listen`, which files and sockets share."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from starlette.requests import HTTPConnection

from tachy.api.fields import NO_VALUE, Fields
from tachy.api.refusals import invalid, unsupported
from tachy.api.service import Service
from tachy.api.speaker_field import speakers_field
from tachy.filters.redaction import MARKER
from tachy.pipeline.request import NO_SPEAKER_HEAD, RequestOptions, Speakers

RAW_ENCODINGS = {"linear16": "s16", "linear32": "f32", "mulaw": "mulaw", "alaw": "alaw"}
SAMPLE_BYTES = {"s16": 2, "f32": 4, "mulaw": 1, "alaw": 1}
SELF_DESCRIBING_ENCODINGS = ("flac", "ogg-opus", "opus", "amr-nb", "amr-wb", "speex")
"""These are read only with their container's header."""

REFUSED = {
    "callback": "the server contacts no other host",
    "search": "the server does not search audio",
    **dict.fromkeys(
        ("summarize", "sentiment", "topics", "custom_topic", "intents", "custom_intent"),
        "the server only transcribes",
    ),
}
# Voice frameworks send these without their users' asking, so they draw a warning and no refusal.
WITHOUT_EFFECT = {
    "detect_entities": "the server only transcribes",
    **dict.fromkeys(
        ("dictation", "filler_words", "measurements", "profanity_filter"),
        "words are given as the model writes them",
    ),
}
REDACTED_AS_NUMBERS = ("numbers", "true", "1", "pci", "ssn")
NO_DETECTION = "`detect_language` had no effect: this model does not name the language."
_WEIGHTED = re.compile(r"(.*):\s*([-+]?[0-9.]+)", re.DOTALL)


class RawFormat(NamedTuple):
    encoding: str
    rate: int
    channels: int


class Query(NamedTuple):
    fields: Fields
    raw: RawFormat | None
    options: RequestOptions
    punctuate: bool
    verbatim: frozenset[str]
    """The marker and the words of replacements, which keep their form even without `punctuate`."""
    multichannel: bool
    echo: dict[str, Any]
    """The client's own labels, which go back to it in the metadata."""


def read_query(connection: HTTPConnection, warnings: list[str], service: Service) -> Query:
    fields = Fields(parse_qs(connection.scope["query_string"].decode(errors="replace")))
    for name in fields.names():
        if name in REFUSED and fields.is_on(name):
            raise unsupported(name, REFUSED[name])
        if name in WITHOUT_EFFECT and fields.is_on(name):
            warnings.append(f"`{name}` had no effect: {WITHOUT_EFFECT[name]}.")
    if (fields.integer("alternatives", 1, 1000) or 1) > 1:
        raise unsupported("alternatives", "the server gives one transcript")
    if "language_hint" in fields:
        warnings.append(
            "`language_hint` had no effect: give one `language`, or none to leave it to the model."
        )
    detecting = fields.is_on("detect_language")
    if detecting and {value.lower() for value in fields.all("detect_language")} - {"true", "1"}:
        warnings.append("The list in `detect_language` had no effect: the model's choice cannot be narrowed.")
    # A term with no colon is removed.
    replacements = tuple(
        (old, new) for old, _, new in (pair.partition(":") for pair in fields.all("replace"))
    )
    return Query(
        fields,
        _raw_format(fields),
        RequestOptions(
            boost=fields.all("keyterm") + _keywords(fields, warnings),
            language=None if detecting else fields.text("language"),
            numbers="digits" if fields.is_on("numerals") or fields.flag("smart_format") else None,
            replace=replacements,
            redact="numbers" if _redacts(fields) else None,
            speakers=_speakers(fields, warnings, service),
        ),
        punctuate=fields.flag("punctuate") | fields.flag("smart_format"),
        verbatim=frozenset(word for _, new in replacements for word in new.split()) | {MARKER},
        multichannel=fields.flag("multichannel"),
        echo=_echo(fields),
    )


def require_rate(raw: RawFormat) -> None:
    if not raw.rate:
        raise invalid("sample_rate", "Raw audio does not say its rate. Give `sample_rate` beside `encoding`.")


def _speakers(fields: Fields, warnings: list[str], service: Service) -> Speakers | None:
    """Any `diarize_model` stands for the one head. Voice frameworks send `diarize` unasked."""
    service.require_ready()
    labels_speakers = service.recognizer.labels_speakers
    if count := speakers_field(fields, labels_speakers):
        return count
    if labels_speakers:
        return "auto" if fields.is_on("diarize") or fields.is_on("diarize_model") else None
    if fields.is_on("diarize_model"):
        raise unsupported("diarize_model", NO_SPEAKER_HEAD)
    if fields.is_on("diarize"):
        warnings.append(f"`diarize` had no effect: {NO_SPEAKER_HEAD}.")
    return None


def _redacts(fields: Fields) -> bool:
    kinds = {kind.strip().lower() for value in fields.all("redact") for kind in value.split(",")} - NO_VALUE
    if others := kinds.difference(REDACTED_AS_NUMBERS):
        cause = f"`redact` is {min(others)!r:.40}, and the server hides only runs of three or more digits"
        raise invalid("redact", f"{cause}. Use numbers, true, pci or ssn.")
    return bool(kinds)


def _echo(fields: Fields) -> dict[str, Any]:
    extra = dict(pair.partition(":")[::2] for pair in fields.all("extra"))
    return {name: value for name, value in (("tags", fields.all("tag")), ("extra", extra)) if value}


def _raw_format(fields: Fields) -> RawFormat | None:
    encoding = fields.choice("encoding", (*RAW_ENCODINGS, *SELF_DESCRIBING_ENCODINGS))
    rate = fields.integer("sample_rate", 1000, 384_000)
    channels = fields.integer("channels", 1, 32) or 1
    if encoding not in RAW_ENCODINGS:
        return None
    return RawFormat(RAW_ENCODINGS[encoding], rate or 0, channels)


def _keywords(fields: Fields, warnings: list[str]) -> list[str]:
    phrases, weighted = [], False
    for keyword in fields.all("keywords"):
        if match := _WEIGHTED.fullmatch(keyword):
            if match[2].startswith("-"):
                raise invalid(
                    "keywords", "A keyword cannot be suppressed. Leave out those with a negative weight."
                )
            keyword, weighted = match[1], True
        phrases.append(keyword)
    if weighted:
        warnings.append("The weights of `keywords` had no effect: every phrase gets the same boost.")
    return phrases
