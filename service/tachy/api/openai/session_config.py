"""A Realtime transcription session's settings, and how `session.update` changes them."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from tachy.api.openai.hints import one_language, prompt_phrases
from tachy.api.refusals import invalid
from tachy.boosting.booster import MAX_PHRASES
from tachy.live.stream import StreamOptions
from tachy.pipeline.request import RequestOptions

LOGPROBS = "item.input_audio_transcription.logprobs"
ENCODINGS = {"audio/pcm": "s16", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}
PCM_RATE, G711_RATE = 24_000, 8000
MODELS_WITHOUT_TURNS = ("gpt-live-transcribe", "gpt-realtime-whisper")
"""At OpenAI these detect no turns, so clients that name them commit by themselves without saying so."""
_SILENCE_MS_BY_EAGERNESS = {"low": 2000, "medium": 1000, "auto": 1000, "high": 500, None: 1000}

Milliseconds = Annotated[int, Field(ge=0, le=3_600_000)]
Names = Annotated[list[str], Field(max_length=MAX_PHRASES, fail_fast=True)]


class _Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Annotated[int, Field(ge=1000, le=384_000)] | None = None


class _Transcription(BaseModel):
    model: str | None = None
    language: str | None = None
    languages: Names | None = None
    prompt: Annotated[str, Field(max_length=100_000)] | None = None
    keywords: Names | None = None
    delay: str | None = None


class _TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: float | None = None
    prefix_padding_ms: Milliseconds | None = None
    silence_duration_ms: Milliseconds | None = None
    eagerness: Literal["low", "medium", "high", "auto"] | None = None


class _Input(BaseModel):
    format: _Format | None = None
    transcription: _Transcription | None = None
    turn_detection: _TurnDetection | None = None
    noise_reduction: dict[str, Any] | None = None


class _Audio(BaseModel):
    input: _Input | None = None


class _Update(BaseModel):
    type: Literal["transcription"] = "transcription"
    audio: _Audio | None = None
    include: (
        Annotated[list[Literal["item.input_audio_transcription.logprobs"]], Field(fail_fast=True)] | None
    ) = None


@dataclass(frozen=True)
class SessionConfig:
    format: str = "audio/pcm"
    rate: int = PCM_RATE
    transcription: dict[str, Any] = field(default_factory=dict)
    silence_ms: int | None = 500
    """None when the client commits its own turns."""
    padding_ms: int = 300
    logprobs: bool = False
    filters: dict[str, Any] = field(default_factory=dict)
    """From the URL. No update changes them."""

    def stream_options(self, warnings: list[str]) -> StreamOptions:
        hints = self.transcription
        phrases = hints.get("keywords", []) + prompt_phrases(hints.get("prompt", ""), warnings)
        languages = [code for code in (hints.get("language"), *hints.get("languages", ())) if code]
        endpointing = None if self.silence_ms is None else self.silence_ms / 1000
        request = RequestOptions(boost=phrases, language=one_language(languages, warnings), **self.filters)
        return StreamOptions(request, endpointing, interim=True)

    def described(self, session_id: str) -> dict[str, Any]:
        turns = {
            "type": "server_vad",
            "prefix_padding_ms": self.padding_ms,
            "silence_duration_ms": self.silence_ms,
        }
        audio_input = {
            "format": {"type": self.format} | ({"rate": self.rate} if self.format == "audio/pcm" else {}),
            "transcription": self.transcription or None,
            "noise_reduction": None,
            "turn_detection": None if self.silence_ms is None else turns,
        }
        return {
            "type": "transcription",
            "object": "realtime.transcription_session",
            "id": session_id,
            "expires_at": 0,
            "include": [LOGPROBS] if self.logprobs else None,
            "audio": {"input": audio_input},
        }

    def for_model(self, model: str | None) -> "SessionConfig":
        return replace(self, silence_ms=None) if (model or "").startswith(MODELS_WITHOUT_TURNS) else self

    def updated(self, session: object, warnings: list[str]) -> "SessionConfig":
        """What is left out stays as it was."""
        update, config = _validated(session), self
        if "include" in update.model_fields_set:
            config = replace(config, logprobs=bool(update.include))
        given = (update.audio and update.audio.input) or _Input()
        if form := given.format:
            rate = form.rate or (PCM_RATE if form.type == "audio/pcm" else G711_RATE)
            config = replace(config, format=form.type, rate=rate)
        if hints := given.transcription:
            changes = hints.model_dump(exclude_unset=True, exclude={"delay"})
            if hints.language or hints.languages:  # Two spellings of one setting.
                changes = {"language": None, "languages": None} | changes
            merged = self.transcription | changes
            kept = {name: value for name, value in merged.items() if value is not None}
            config = replace(config, transcription=kept).for_model(hints.model)
            if hints.delay:
                warnings.append("`delay` had no effect: the server's --chunk-ms sets it.")
        elif "transcription" in given.model_fields_set:
            config = replace(config, transcription={})
        if "turn_detection" in given.model_fields_set:
            config = config._with_turns(given.turn_detection, warnings)
        if given.noise_reduction:
            warnings.append("`noise_reduction` had no effect: the model hears the audio as it is.")
        return config

    def _with_turns(self, turns: _TurnDetection | None, warnings: list[str]) -> "SessionConfig":
        if turns is None:
            return replace(self, silence_ms=None)
        silence_ms = turns.silence_duration_ms
        if turns.type == "semantic_vad":
            silence_ms = _SILENCE_MS_BY_EAGERNESS[turns.eagerness]
            warnings.append(f"`semantic_vad` is served as server_vad, with a pause of {silence_ms} ms.")
        if turns.threshold not in (None, 0.5):
            warnings.append("`threshold` had no effect: turns are found from words, not from loudness.")
        return replace(
            self,
            silence_ms=SessionConfig.silence_ms if silence_ms is None else silence_ms,
            padding_ms=SessionConfig.padding_ms
            if turns.prefix_padding_ms is None
            else turns.prefix_padding_ms,
        )


def _validated(session: object) -> _Update:
    if isinstance(session, dict) and (
        old := [name for name in session if name.startswith(("input_audio_", "turn_"))]
    ):
        message = f"`{old[0]:.40}` is from the retired beta protocol. Put the settings under `audio.input`."
        raise invalid(f"session.{old[0]:.40}", message)
    try:
        return _Update.model_validate(session)
    except ValidationError as error:
        fault = error.errors()[0]
        param = ".".join(map(str, ("session", *fault["loc"])))
        raise invalid(param, f"`{param}` is wrong: {fault['msg'].partition(' or instance of')[0]}.") from None
