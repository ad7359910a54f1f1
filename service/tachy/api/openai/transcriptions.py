"""`POST /v1/audio/transcriptions` and `GET /v1/models`."""

import asyncio
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Send

from tachy.api.fields import Fields
from tachy.api.middleware import Exchange, exchange_of
from tachy.api.openai import bodies
from tachy.api.openai.abilities import abilities
from tachy.api.openai.filter_fields import filter_options
from tachy.api.openai.hints import one_language, prompt_phrases
from tachy.api.refusals import ClientLeft, Json, as_refusal, invalid, unsupported
from tachy.api.service import Service
from tachy.api.speaker_field import speakers_field
from tachy.api.upload_job import UploadJob, rendered
from tachy.api.uploads import Upload, read_form
from tachy.pipeline.request import NO_SPEAKER_HEAD, RequestOptions
from tachy.text.subtitles import to_srt, to_vtt
from tachy.text.transcript import Transcript, detects_language
from tachy.text.turns import as_text

FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
_CHUNKING_SETTINGS = ("threshold", "prefix_padding_ms", "silence_duration_ms")
_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Options(NamedTuple):
    format: str
    stream: bool
    granularities: list[str]
    logprobs: bool
    request: RequestOptions


async def list_models(service: Service, request: Request, send: Send) -> None:
    await Json({"object": "list", "data": [_model(service)]})(request.scope, request.receive, send)


async def show_model(service: Service, request: Request, send: Send) -> None:
    """Any name stands for the one model, here as in a transcription."""
    await Json(_model(service))(request.scope, request.receive, send)


def _model(service: Service) -> dict[str, Any]:
    model = {"id": service.model_name, "object": "model", "created": service.started_at, "owned_by": "tachy"}
    return model | abilities(service.recognizer)


async def transcribe(service: Service, request: Request, send: Send) -> None:
    exchange = exchange_of(request)
    with service.request_slot(), closing(Upload(service.settings.max_upload_bytes)) as upload:
        form = Fields(await read_form(request, service, upload))
        options = _options(form, exchange.warnings, service.recognizer.labels_speakers)
        audio = await upload.source()
        with UploadJob(service, request, audio, options.request, partial=options.stream) as job:
            if options.stream:
                await _send_events(job, options, exchange, send, service.settings.idle_seconds)
                return
            transcript = await job.transcript()
        response = await rendered(
            transcript,
            lambda: _response(transcript, options, exchange.warnings),
            reads_language=options.format == "verbose_json",
        )
        await response(request.scope, request.receive, send)


def _options(form: Fields, warnings: list[str], labels_speakers: bool) -> Options:
    format = form.choice("response_format", FORMATS) or "json"
    if format == "diarized_json" and not labels_speakers:
        raise invalid(
            "response_format", f"diarized_json is not supported: {NO_SPEAKER_HEAD}. Use verbose_json."
        )
    for name in ("known_speaker_names", "known_speaker_references"):
        if name in form:
            raise unsupported(name, "the server tells voices apart, but does not know whose they are")
    options = Options(
        format=format,
        stream=form.flag("stream"),
        granularities=form.choices("timestamp_granularities", ("segment", "word")),
        logprobs=bool(form.choices("include", ("logprobs",))),
        request=RequestOptions(
            boost=form.all("keywords") + prompt_phrases(form.text("prompt") or "", warnings),
            language=one_language(form.all("language") + form.all("languages"), warnings),
            speakers=speakers_field(form, labels_speakers) or ("auto" if format == "diarized_json" else None),
            **filter_options(form),
        ),
    )
    if options.stream and options.format not in ("json", "text", "diarized_json"):
        raise invalid("stream", f"`stream` gives text events, not {options.format}. Leave one of them out.")
    if options.logprobs and options.format not in ("json", "verbose_json") and not options.stream:
        raise invalid("include", "`include[]=logprobs` needs `response_format` json or verbose_json.")
    if options.granularities and options.format != "verbose_json" and not options.stream:
        warnings.append("`timestamp_granularities` had no effect: it needs `response_format` verbose_json.")
    if options.request.speakers and not _shows_speakers(options):
        warnings.append("`speakers` had no effect: this answer has no place for them. Use diarized_json.")
        options = options._replace(request=replace(options.request, speakers=None))
    if form.number("temperature", 0, 1):
        warnings.append("`temperature` had no effect: the likeliest token is always taken.")
    # Its settings come as bracketed names, or as one JSON value.
    chunking = [name for name in form.names() if name.startswith("chunking_strategy")] + form.all(
        "chunking_strategy"
    )
    if any(setting in text for text in chunking for setting in _CHUNKING_SETTINGS):
        warnings.append("The settings of `chunking_strategy` had no effect: long audio is cut at its pauses.")
    return options


def _shows_speakers(options: Options) -> bool:
    if options.stream:
        return options.format == "diarized_json" or "word" in options.granularities
    return options.format != "json"


def _response(transcript: Transcript, options: Options, warnings: list[str]) -> Response:
    match options.format:
        case "text":
            return PlainTextResponse(as_text(transcript))
        case "srt":
            return PlainTextResponse(to_srt(transcript))
        case "vtt":
            return Response(to_vtt(transcript), media_type="text/vtt")
        case "verbose_json":
            body = bodies.verbose(transcript, options.granularities, options.request.language)
        case "diarized_json":
            body = bodies.diarized(transcript)
        case _:
            body = {"text": transcript.text}
    return Json(body | _extras(transcript, options, warnings))


def _extras(transcript: Transcript, options: Options, warnings: list[str]) -> dict[str, Any]:
    extras: dict[str, Any] = {}
    if not detects_language(transcript) and transcript.language:  # Only verbose_json pays for detection.
        extras["languages"] = [{"code": transcript.language.partition("-")[0]}]
    if options.logprobs:
        extras["logprobs"] = bodies.logprobs(transcript.words)
    if warnings:
        extras["warnings"] = warnings
    return extras


def _last_events(transcript: Transcript, options: Options, warnings: list[str]) -> bytes:
    """Speakers are known only at the end, so their segments come after all the deltas."""
    done: dict[str, Any] = {"type": "transcript.text.done", "text": transcript.text}
    if "word" in options.granularities:
        done |= {"words": bodies.timed_words(transcript.words), "duration": transcript.duration}
        if transcript.language:
            done["languages"] = [{"code": transcript.language.partition("-")[0]}]
    segments = bodies.diarized_segments(transcript) if options.format == "diarized_json" else []
    return b"\n\ndata: ".join(map(to_json, [*segments, done | _extras(transcript, options, warnings)]))


async def _send_events(
    job: UploadJob, options: Options, exchange: Exchange, send: Send, patience: float
) -> None:
    """The status waits for the first event, so that bad audio is still a 400."""

    async def send_event(data: bytes, more: bool = True) -> None:
        if not exchange.status:
            await send({"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS})
        try:
            async with asyncio.timeout(patience):
                await send(
                    {"type": "http.response.body", "body": b"data: " + data + b"\n\n", "more_body": more}
                )
        except (TimeoutError, OSError):
            raise ClientLeft from None

    try:
        previous = None
        while words := await job.next_words():
            event: dict[str, Any] = {
                "type": "transcript.text.delta",
                "delta": bodies.delta_after(previous, words),
            }
            if options.logprobs:
                event["logprobs"] = bodies.logprobs(words, previous)
            if "word" in options.granularities:
                event["words"] = bodies.timed_words(words)
            previous = words[-1]
            await send_event(to_json(event))
        transcript = await job.transcript()
        await send_event(
            await rendered(
                transcript,
                lambda: _last_events(transcript, options, exchange.warnings),
                reads_language="word" in options.granularities,
            )
        )
        await send_event(b"[DONE]", more=False)
    except ClientLeft:
        raise
    except Exception as error:
        if not exchange.status:
            raise
        refusal = as_refusal(error, exchange.request_id)
        exchange.outcome = refusal.code
        await send_event(to_json({"error": refusal.for_openai()}), more=False)
