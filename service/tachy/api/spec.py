"""The OpenAPI description of the HTTP routes."""

from typing import Any

from tachy.api.deepgram.query import RAW_ENCODINGS, REDACTED_AS_NUMBERS, SELF_DESCRIBING_ENCODINGS
from tachy.api.openai.transcriptions import FORMATS

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": "number"}
FLAG: Schema = {"type": "boolean"}
AUDIO: Schema = {"type": "string", "format": "binary"}
_REFUSALS = {
    "400": "The audio or an option is bad",
    "401": "The API key is missing or wrong",
    "403": "The page's origin is not allowed",
    "408": "The upload stalled, or is too slow",
    "414": "The URL is past a limit",
    "413": "The upload or its audio is past a limit",
    "422": "The model's numbers overflowed on this audio",
    "415": "The body has a Content-Encoding",
    "429": "The server is full; see Retry-After",
    "503": "The server is starting, stopping or has failed; see Retry-After",
}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _one_of(*values: str) -> Schema:
    return {"type": "string", "enum": list(values)}


def _record(required: dict[str, Schema], **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _content(schemas: dict[str, Schema]) -> Schema:
    return {"content": {media_type: {"schema": schema} for media_type, schema in schemas.items()}}


def _answer(description: str, schema: Schema) -> Schema:
    return {"description": description} | _content({"application/json": schema})


def _refusals(schema: Schema, *statuses: str) -> Schema:
    return {status: _answer(_REFUSALS[status], schema) for status in statuses or _REFUSALS}


INTEGER: Schema = {"type": "integer"}
_SPEAKERS = TEXT | {"description": "auto, or the number of speakers", "pattern": "^(auto|[0-9]+)$"}
_SPAN = {"start": NUMBER, "end": NUMBER}
_OPENAI_ERROR = _record({"error": _record({"message": TEXT, "type": TEXT, "code": TEXT})})
_DEEPGRAM_ERROR = _record({"err_code": TEXT, "err_msg": TEXT, "request_id": TEXT})


def _transcriptions() -> Schema:
    form = _record(
        {"file": AUDIO},
        model=TEXT,
        response_format=_one_of(*FORMATS),
        language=TEXT,
        prompt=TEXT,
        stream=FLAG,
        numbers=_one_of("digits"),
        redact=_one_of("numbers"),
        speakers=_SPEAKERS,
        temperature=NUMBER | {"minimum": 0, "maximum": 1},
        **{
            "keywords[]": _list(TEXT),
            "languages[]": _list(TEXT),
            "replace[]": _list(TEXT),
            "timestamp_granularities[]": _list(_one_of("segment", "word")),
            "include[]": _list(_one_of("logprobs")),
        },
    )
    transcript = _record(
        {"text": TEXT},
        duration=NUMBER,
        language=TEXT,
        segments=_list(_record({"text": TEXT} | _SPAN, speaker={"type": ["string", "integer"]})),
        words=_list(_record({"word": TEXT} | _SPAN, speaker=INTEGER)),
        warnings=_list(TEXT),
    )
    answers = {"application/json": transcript, "text/plain": TEXT, "text/vtt": TEXT, "text/event-stream": {}}
    return {
        "summary": "Transcribe a file, in OpenAI's protocol",
        "operationId": "createTranscription",
        "requestBody": {"required": True} | _content({"multipart/form-data": form}),
        "responses": {"200": {"description": "The transcript"} | _content(answers)}
        | _refusals(_OPENAI_ERROR),
    }


def _listen() -> Schema:
    flags = ("punctuate", "smart_format", "multichannel", "utterances", "paragraphs", "detect_language")
    query = dict.fromkeys(flags, FLAG) | {
        "model": TEXT,
        "language": TEXT,
        "numerals": FLAG,
        "diarize": FLAG,
        "diarize_model": TEXT,
        "speakers": _SPEAKERS,
        "redact": _list(_one_of(*REDACTED_AS_NUMBERS, "false")),
        "encoding": _one_of(*RAW_ENCODINGS, *SELF_DESCRIBING_ENCODINGS),
        "sample_rate": {"type": "integer", "minimum": 1000, "maximum": 384_000},
        "channels": {"type": "integer", "minimum": 1, "maximum": 32},
        "utt_split": NUMBER | {"minimum": 0, "maximum": 3600},
        **dict.fromkeys(("keyterm", "keywords", "replace", "tag", "extra"), _list(TEXT)),
    }
    word = _record({"word": TEXT, "confidence": NUMBER} | _SPAN, punctuated_word=TEXT, speaker=INTEGER)
    alternative = _record({"transcript": TEXT, "confidence": NUMBER, "words": _list(word)})
    channels = _list(_record({"alternatives": _list(alternative)}, detected_language=TEXT))
    answer = _record(
        {
            "metadata": _record({"request_id": TEXT, "sha256": TEXT, "duration": NUMBER, "channels": NUMBER}),
            "results": _record({"channels": channels}, utterances=_list(alternative)),
        }
    )
    return {
        "summary": "Transcribe a file, in Deepgram's protocol",
        "operationId": "listen",
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in query.items()],
        "requestBody": {"required": True} | _content({"application/octet-stream": AUDIO}),
        "responses": {"200": _answer("The transcript", answer)} | _refusals(_DEEPGRAM_ERROR),
    }


def _token_route(summary: str, asked: Schema, answer: Schema, error: Schema) -> Schema:
    return {
        "summary": summary,
        "requestBody": _content({"application/json": asked}),
        "responses": {"200": _answer("The token", answer)} | _refusals(error, "400", "401", "403", "413"),
    }


def _token_routes() -> Schema:
    secret = _token_route(
        "Exchange the key for a short-lived token, in OpenAI's protocol",
        _record(
            {},
            expires_after=_record({}, seconds=NUMBER | {"minimum": 10, "maximum": 7200}),
            session={"type": "object"},
        ),
        _record({"value": TEXT, "expires_at": NUMBER, "session": {"type": "object"}}),
        _OPENAI_ERROR,
    )
    grant = _token_route(
        "Exchange the key for a short-lived token, in Deepgram's protocol",
        _record({}, ttl_seconds=NUMBER | {"minimum": 1, "maximum": 3600}),
        _record({"access_token": TEXT, "expires_in": NUMBER}),
        _DEEPGRAM_ERROR,
    )
    return {"/v1/realtime/client_secrets": {"post": secret}, "/v1/auth/grant": {"post": grant}}


def openapi_spec(version: str) -> Schema:
    abilities = {"speakers": FLAG, "languages": _list(TEXT), "numbers": FLAG, "redact": FLAG}
    model = _record({"id": TEXT, "object": TEXT, "created": INTEGER, "owned_by": TEXT} | abilities)
    models = _answer("The one model", _record({"object": TEXT, "data": _list(model)}))
    health = _record({"status": _one_of("starting", "ready", "draining", "failed")}, devices=_list(TEXT))
    figures = _content({"text/plain": TEXT, "application/openmetrics-text": TEXT})
    paths = {
        "/v1/audio/transcriptions": {"post": _transcriptions()},
        "/v1/listen": {"post": _listen()},
        **_token_routes(),
        "/v1/models": {"get": {"responses": {"200": models} | _refusals(_OPENAI_ERROR, "401", "403", "503")}},
        "/health": {
            "get": {
                "security": [],
                "responses": {"200": _answer("Ready", health), "503": _answer("Not ready", health)},
            }
        },
        "/metrics": {
            "get": {"security": [], "responses": {"200": {"description": "For Prometheus"} | figures}}
        },
    }
    about = "Speech to text. Live audio goes over WebSockets, at /v1/listen and /v1/realtime."
    return {
        "openapi": "3.1.0",
        "info": {"title": "tachy", "version": version, "description": about},
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"key": []}, {}],
    }
