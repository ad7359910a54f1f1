"""`POST /v1/listen`: the body is the audio."""

import hashlib
import re
import struct
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.types import Send

from tachy.api.deepgram import bodies
from tachy.api.deepgram.query import NO_DETECTION, SAMPLE_BYTES, Query, RawFormat, read_query, require_rate
from tachy.api.middleware import exchange_of
from tachy.api.refusals import Json, Refusal
from tachy.api.service import Service
from tachy.api.upload_job import UploadJob, rendered
from tachy.api.uploads import Upload, body_chunks
from tachy.audio.signatures import container_of
from tachy.text.transcript import Transcript, detects_language

DEFAULT_UTTERANCE_PAUSE = 0.8
_HEAD_BYTES = 64
_URL_REQUEST = re.compile(rb'\s*\{\s*"url"\s*:')
_WAV_TAGS = {"s16": 1, "f32": 3, "alaw": 6, "mulaw": 7}


class Extras(NamedTuple):
    utterance_pause: float | None
    paragraphs: bool
    detect_language: bool


async def transcribe(service: Service, request: Request, send: Send) -> None:
    exchange = exchange_of(request)
    query = read_query(request, exchange.warnings, service)
    extras = _extras(query)
    with service.request_slot(), closing(Upload(service.settings.max_upload_bytes)) as upload:
        sha256 = await _read_audio(service, request, query.raw, upload)
        audio = await upload.source()
        options = replace(query.options, channels="separate") if query.multichannel else query.options
        with UploadJob(service, request, audio, options) as job:
            transcript = await job.transcript()
        if extras.detect_language and not detects_language(transcript) and transcript.language is None:
            exchange.warnings.append(NO_DETECTION)
        model, info = bodies.model_identity(service.recognizer.checkpoint)
        metadata: dict[str, Any] = {
            "transaction_key": "deprecated",
            "request_id": exchange.request_id,
            "sha256": sha256,
            "created": bodies.now(),
            "duration": transcript.duration,
            "channels": len(transcript.channels) or 1,
            "models": [model],
            "model_info": {model: info},
        } | query.echo
        if options.speakers:
            metadata["diarize_info"] = bodies.diarizer(model)
        if exchange.warnings:
            metadata["warnings"] = bodies.warning_list(exchange.warnings)
        response = await rendered(
            transcript,
            lambda: Json({"metadata": metadata, "results": _results(transcript, query, extras)}),
            reads_language=extras.detect_language,
        )
        await response(request.scope, request.receive, send)


def _extras(query: Query) -> Extras:
    fields = query.fields
    pause = fields.number("utt_split", 0, 3600)
    return Extras(
        (DEFAULT_UTTERANCE_PAUSE if pause is None else pause) if fields.flag("utterances") else None,
        paragraphs=fields.flag("paragraphs") | fields.flag("smart_format"),
        detect_language=fields.is_on("detect_language"),
    )


async def _read_audio(service: Service, request: Request, raw: RawFormat | None, upload: Upload) -> str:
    """Returns the body's SHA-256."""
    digest = hashlib.sha256()
    head = b""
    async for chunk in body_chunks(request, service):
        digest.update(chunk)
        if not upload.size:
            head += chunk
            if len(head) < _HEAD_BYTES:
                continue
            chunk = _opening(head, request, raw)
        upload.add(chunk)
        await upload.spill()
    if head and not upload.size:
        upload.add(_opening(head, request, raw))
    return digest.hexdigest()


def _opening(head: bytes, request: Request, raw: RawFormat | None) -> bytes:
    """The first bytes of the body, under a WAV header if they are raw samples."""
    is_json = request.headers.get("content-type", "").startswith("application/json") and head.startswith(b"{")
    if is_json or _URL_REQUEST.match(head):
        raise Refusal(
            400, "url_not_fetched", "This server fetches no URLs. Send the audio itself as the body."
        )
    if head.startswith(b"--") and request.headers.get("content-type", "").lower().startswith("multipart/"):
        remedy = "Send the audio itself as the body, as in curl --data-binary @speech.wav."
        raise Refusal(400, "invalid_body", f"The body is a multipart form. {remedy}")
    # Raw samples often start as a bare MP3 or AAC frame does.
    if raw is None or container_of(head) not in (None, "mp3", "aac"):
        return head
    require_rate(raw)
    return _wav_header(raw) + head


def _wav_header(raw: RawFormat) -> bytes:
    """With the sizes that mean "to the end of the file"."""
    tag, width = _WAV_TAGS[raw.encoding], SAMPLE_BYTES[raw.encoding]
    frame = width * raw.channels
    form = struct.pack("<HHIIHH", tag, raw.channels, raw.rate, raw.rate * frame, frame, 8 * width)
    return b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0" + form + b"data\xff\xff\xff\xff"


def _results(transcript: Transcript, query: Query, extras: Extras) -> dict[str, Any]:
    tracks = transcript.channels or (transcript,)
    results: dict[str, Any] = {"channels": [_channel(track, query, extras) for track in tracks]}
    if extras.utterance_pause is not None:
        pause = extras.utterance_pause
        spoken = (
            one
            for track in tracks
            for one in bodies.utterances(track.words, pause, query.punctuate, query.verbatim)
        )
        results["utterances"] = sorted(spoken, key=lambda utterance: utterance["start"])
    return results


def _channel(track: Transcript, query: Query, extras: Extras) -> dict[str, Any]:
    alternative = bodies.alternative(track.words, query.punctuate or extras.paragraphs, query.verbatim)
    if extras.paragraphs:
        alternative["paragraphs"] = bodies.paragraphs(track.segments)
    channel: dict[str, Any] = {"alternatives": [alternative]}
    if extras.detect_language and (track.language or detects_language(track)):
        channel["detected_language"] = track.language or "unknown"
    return channel
