"""`WS /v1/realtime`, for transcription: a session of turns, each of which becomes one item."""

import asyncio
import binascii
import itertools
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qs

from tachy.api.fields import Fields
from tachy.api.live_channel import without_first_words, without_late_mark
from tachy.api.openai import bodies
from tachy.api.openai.filter_fields import filter_options
from tachy.api.openai.session_config import ENCODINGS, SessionConfig
from tachy.api.refusals import Refusal, invalid
from tachy.api.session import SLICE_BYTES, Ending, Session, slices
from tachy.audio.pcm import PcmDecoder
from tachy.live.results import LiveResult
from tachy.text.transcript import Word
from tachy_engines.errors import OptionError

TRANSCRIPTION = "conversation.item.input_audio_transcription"
_EVENTS = "session.update, and input_audio_buffer.append, .commit and .clear"


@dataclass(slots=True)
class _Turn:
    item_id: str
    start: float
    announced: bool = False
    finals: list[str] = field(default_factory=list)
    """The text of its final results, each with the space that joins it on."""
    last_word: Word | None = None
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    sent: int = 0
    """Characters after `finals` that have gone out as deltas."""


class RealtimeSession(Session):
    IDLE = Ending(1001, "No message came within the idle limit.", "idle")

    async def prepare(self) -> str | None:
        query = Fields(parse_qs(self.connection.scope["query_string"].decode(errors="replace")))
        self._config = SessionConfig(filters=filter_options(query)).for_model(query.text("model"))
        if (grant := self.exchange.grant) and grant.session:
            self._config = self._config.updated(grant.session, [])
        self._cleared = (0.0, 0.0)
        """The times of the audio that was last cleared."""
        self._id = self.exchange.request_id.replace("-", "")[:20]
        self._numbers = itertools.count(1)
        self._turn = _Turn(self._new_id("item"), 0.0)
        self._previous_item_id: str | None = None
        self._flushes: deque[Literal["commit", "clear"]] = deque()
        """What the client asked for, in the order that flushed results will answer it."""
        self._decoder = PcmDecoder(ENCODINGS[self._config.format], self._config.rate)
        self._channel = await self.open_channel(self._config.stream_options([]), self._on_result)
        self._closing = False
        return "realtime" if "realtime" in (self.connection.scope.get("subprotocols") or ()) else None

    async def greet(self) -> None:
        await self._emit("session.created", session=self._config.described(f"sess_{self._id}"))

    async def on_bytes(self, data: bytes) -> None:
        await self.on_object(None)

    async def on_object(self, message: dict[str, Any] | None) -> None:
        try:
            if message is None:
                raise Refusal(400, "invalid_json", "Send each event as a JSON object in a text message.")
            match message.get("type"):
                case "input_audio_buffer.append":
                    await self._append(_audio_of(message))
                case "input_audio_buffer.commit":
                    await self._end_buffer("commit")
                case "input_audio_buffer.clear":
                    await self._end_buffer("clear")
                case "session.update":
                    await self._update(message.get("session"))
                case other:
                    raise invalid(
                        "type", f"The event {other!r:.60} is not supported. This server takes {_EVENTS}."
                    )
        except Refusal as refusal:
            event = self.error_message(refusal)
            if message and isinstance(message.get("event_id"), str):
                event["error"]["event_id"] = message["event_id"]
            await self.send(event)

    async def flush(self) -> None:
        await self._channel.feed(self._decoder.finish())
        self._closing = True
        await self._channel.finish()

    def error_message(self, refusal: Refusal) -> dict[str, Any]:
        return {"type": "error", "event_id": self._new_id("event"), "error": refusal.for_openai()}

    async def _append(self, audio: bytes) -> None:
        if len(audio) <= SLICE_BYTES:
            await self._channel.feed(self._decoder.feed(audio))
            return
        for part in slices(audio):
            await self._channel.feed(self._decoder.feed(part))
            await asyncio.sleep(0)

    async def _end_buffer(self, how: Literal["commit", "clear"]) -> None:
        await self._channel.feed(self._decoder.finish())
        self._flushes.append(how)
        await self.finalize(self._channel)

    async def _update(self, session: object) -> None:
        warnings: list[str] = []
        old, new = self._config, self._config.updated(session, warnings)
        try:
            if (options := new.stream_options(warnings)) != self._channel.options:
                await self.change(self._channel, options)
        except OptionError as error:
            raise invalid("session.audio.input.transcription", str(error)) from None
        if (new.format, new.rate) != (old.format, old.rate):
            await self._channel.feed(self._decoder.finish())
            self._decoder = PcmDecoder(ENCODINGS[new.format], new.rate)
        self._config = new
        warnings += self._channel.warnings
        extras = {"warnings": warnings} if warnings else {}
        await self._emit("session.updated", session=new.described(f"sess_{self._id}"), **extras)

    async def _on_result(self, result: LiveResult) -> None:
        turn, detecting = self._turn, self._config.silence_ms is not None
        if result.flushed and self._flushes and self._flushes[0] == "clear":
            self._flushes.popleft()
            self._turn, self._cleared = _Turn(self._new_id("item"), result.end), (turn.start, result.end)
            await self._emit("input_audio_buffer.cleared")
            return
        if result.words and self._cleared[0] <= result.words[0].start < self._cleared[1]:
            # Redaction held these back past the clearing.
            result = without_first_words(result, sum(word.end <= self._cleared[1] for word in result.words))
        if turn.last_word is None:
            result = without_late_mark(result)
        if result.words:
            if detecting and not turn.announced:
                turn.announced = True
                turn.start = max(turn.start, result.words[0].start - self._config.padding_ms / 1000)
                await self._emit(
                    "input_audio_buffer.speech_started", item_id=turn.item_id, audio_start_ms=_ms(turn.start)
                )
            await self._add_words(turn, result)
        if result.flushed and self._flushes:
            self._flushes.popleft()
            await self._commit(turn, result)
        elif result.ends_utterance and (turn.announced or (self._closing and turn.finals)):
            await self._commit(turn, result)
        elif turn.announced and not (result.words or turn.finals or turn.sent):
            await self._commit(turn, result)  # The model took back the word that began the turn.

    async def _add_words(self, turn: _Turn, result: LiveResult) -> None:
        previous = None if result.attached else turn.last_word
        space = bodies.delta_after(previous, result.words[:1]).removesuffix(result.words[0].word)
        settled = space + result.text[: result.settled] if result.settled else ""
        delta, turn.sent = settled[turn.sent :], max(turn.sent, len(settled))
        if result.is_final:
            turn.finals.append(settled)
            turn.last_word, turn.sent = result.words[-1], 0
            if self._config.logprobs:
                turn.logprobs += bodies.logprobs(result.words, previous)
        if delta:
            await self._emit(f"{TRANSCRIPTION}.delta", item_id=turn.item_id, content_index=0, delta=delta)

    async def _commit(self, turn: _Turn, result: LiveResult) -> None:
        item_id, previous = turn.item_id, self._previous_item_id
        self._turn, self._previous_item_id = _Turn(self._new_id("item"), result.end), item_id
        if turn.announced:
            await self._emit(
                "input_audio_buffer.speech_stopped", item_id=item_id, audio_end_ms=_ms(result.end)
            )
        await self._emit("input_audio_buffer.committed", item_id=item_id, previous_item_id=previous)
        item = {
            "id": item_id,
            "object": "realtime.item",
            "type": "message",
            "role": "user",
            "status": "completed",
            "content": [{"type": "input_audio", "transcript": None}],
        }
        await self._emit("conversation.item.added", previous_item_id=previous, item=item)
        await self._emit("conversation.item.done", previous_item_id=previous, item=item)
        extras: dict[str, Any] = {"logprobs": turn.logprobs} if self._config.logprobs else {}
        if result.language:
            extras["languages"] = [{"code": result.language.partition("-")[0]}]
        await self._emit(
            f"{TRANSCRIPTION}.completed",
            item_id=item_id,
            content_index=0,
            transcript="".join(turn.finals),
            usage=bodies.usage(round(result.end - turn.start, 3)),
            **extras,
        )

    async def _emit(self, kind: str, **fields: Any) -> None:
        await self.send({"type": kind, "event_id": self._new_id("event"), **fields})

    def _new_id(self, kind: str) -> str:
        return f"{kind}_{self._id}{next(self._numbers)}"


def _audio_of(message: dict[str, Any]) -> bytes:
    """The base64 is taken out of the message, so that it is not held while the audio is heard."""
    encoded = message.pop("audio", None)
    with suppress(TypeError, ValueError):
        return binascii.a2b_base64(encoded, strict_mode=True)
    try:  # Some encoders break their lines.
        encoded = encoded.encode("ascii")
        return binascii.a2b_base64(encoded.translate(None, b" \t\r\n"), strict_mode=True)
    except (AttributeError, ValueError):
        raise invalid("audio", "`audio` is not base64. Encode the raw samples, with no header.") from None


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
