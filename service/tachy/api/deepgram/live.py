"""`WS /v1/listen`: binary messages are audio, and text messages are commands."""

import hashlib
from dataclasses import replace
from typing import Any

from tachy.api.access import DEEPGRAM_KEY_PROTOCOLS
from tachy.api.deepgram import bodies
from tachy.api.deepgram.live_audio import ContainerAudio, RawAudio
from tachy.api.deepgram.live_speakers import SocketSpeakers
from tachy.api.deepgram.query import NO_DETECTION, read_query, require_rate
from tachy.api.fields import Fields
from tachy.api.live_channel import LiveChannel, without_late_mark
from tachy.api.refusals import Refusal
from tachy.api.session import NORMAL, Ending, Session
from tachy.live.results import LiveResult
from tachy.live.stream import StreamOptions
from tachy_engines.errors import OptionError

DEFAULT_ENDPOINTING_MS = 10
MAX_PAUSE_MS = 3_600_000


class ListenSession(Session):
    IDLE = Ending(1011, "NET-0001: no audio or KeepAlive came within the idle limit.", "idle")
    BAD_AUDIO_REASON = "DATA-0000: the audio cannot be decoded."

    _audio: RawAudio | ContainerAudio | None = None

    async def prepare(self) -> str | None:
        warnings = self.exchange.warnings
        self.query = query = read_query(self.connection, warnings, self.service)
        fields = query.fields
        self.wants_interim, self.wants_starts = fields.flag("interim_results"), fields.flag("vad_events")
        gap_ms = fields.number("utterance_end_ms", 0, MAX_PAUSE_MS)
        self.utterance_gap = None if gap_ms is None else gap_ms / 1000
        if query.raw:
            require_rate(query.raw)
        elif query.multichannel:
            warnings.append("`multichannel` had no effect: live channels are kept apart only in raw audio.")
        if fields.is_on("detect_language") and not self.service.recognizer.checkpoint.config.prompts:
            warnings.append(NO_DETECTION)
        count = query.raw.channels if query.raw and query.multichannel else 1
        interim = self.wants_interim or self.wants_starts or gap_ms is not None
        options = StreamOptions(query.options, _endpointing(fields), interim)
        self.speakers = SocketSpeakers() if query.options.speakers else None
        if count > 1 and query.options.speakers == count:  # One on each channel.
            options = options._replace(request=replace(query.options, speakers=1))
        self._writers = [_ResultWriter(self, index, count) for index in range(count)]
        for writer in self._writers:
            writer.channel = await self.open_channel(options, writer.on_result)
        warnings += self.channels[0].warnings
        self._audio = RawAudio(query.raw, self.channels) if query.raw else ContainerAudio(self.channels[0])
        self._digest = hashlib.sha256()
        model, info = bodies.model_identity(self.service.recognizer.checkpoint)
        self.metadata = {"request_id": self.exchange.request_id, "model_uuid": model, "model_info": info}
        self.metadata |= query.echo
        if query.options.speakers:
            self.metadata["diarize_info"] = bodies.diarizer(model)
        offered = self.connection.scope.get("subprotocols") or [""]
        return offered[0] if offered[0].lower() in DEEPGRAM_KEY_PROTOCOLS else None

    async def on_bytes(self, data: bytes) -> None:
        assert self._audio
        if not data:
            self.end(NORMAL)
            return
        self._digest.update(data)
        await self._audio.feed(data)

    async def on_object(self, message: dict[str, Any] | None) -> None:
        message = message or {}
        match message.get("type"):
            case "KeepAlive":
                pass
            case "CloseStream":
                self.end(NORMAL)
            case "Finalize" if message.get("channel") in (None, *range(len(self._writers))):
                for index, writer in enumerate(self._writers):
                    if message.get("channel") in (None, index):
                        await writer.finalize()
            case "Configure":
                await self._configure(message.get("keyterms"), message.get("features"))
            case _:
                description = (
                    "A text message is JSON whose `type` is KeepAlive, Finalize (of a real `channel`), "
                    "CloseStream or Configure. Send audio as binary messages."
                )
                await self.send({"type": "Error", "variant": "SchemaError", "description": description})

    async def flush(self) -> None:
        assert self._audio
        await self._audio.finish()
        for channel in self.channels:
            await channel.finish()
        message = {
            "type": "Metadata",
            "transaction_key": "deprecated",
            "request_id": self.exchange.request_id,
            "sha256": self._digest.hexdigest(),
            "created": bodies.now(),
            "duration": self.channels[0].fed_seconds,
            "channels": len(self.channels),
        }
        known = self.exchange.warnings + self._audio.warnings
        from_filters = [text for channel in self.channels for text in channel.warnings]
        if warnings := list(dict.fromkeys(known + from_filters)):
            message["warnings"] = bodies.warning_list(warnings)
        await self.send(message | self.query.echo)

    def error_message(self, refusal: Refusal) -> dict[str, Any]:
        variant = "DataError" if refusal.status in (400, 413) else "ServerError"
        if refusal.code == "message_too_large":
            variant = "SchemaError"
        return {"type": "Error", "variant": variant, "description": refusal.message, "code": refusal.code}

    def release(self) -> None:
        if self._audio:
            self._audio.close()
        self._audio, self._writers = None, []
        super().release()

    async def _configure(self, keyterms: object, features: object) -> None:
        answer: dict[str, Any] = {"type": "ConfigureSuccess", "request_id": self.exchange.request_id}
        failure = answer | {"type": "ConfigureFailure", "code": "CONFIGURE_INTERNAL_ERROR"}
        features, changes = features or {}, dict[str, Any]()
        if not isinstance(features, dict) or any(on for name, on in features.items() if name != "numerals"):
            await self.send(
                failure | {"description": "The only feature that can be turned on is `numerals`."}
            )
            return
        if "numerals" in features:
            numbers = "digits" if features["numerals"] or self.query.fields.flag("smart_format") else None
            changes |= {} if numbers == self.channels[0].options.request.numbers else {"numbers": numbers}
        if keyterms is not None:
            if not isinstance(keyterms, list) or not all(isinstance(term, str) for term in keyterms):
                await self.send(failure | {"description": "`keyterms` is a list of strings."})
                return
            changes["boost"] = answer["keyterms"] = keyterms
        if changes:
            try:
                for channel in self.channels:
                    request = replace(channel.options.request, **changes)
                    await self.change(channel, channel.options._replace(request=request))
            except OptionError as error:
                await self.send(
                    failure | {"code": "CONFIGURE_KEYTERM_LIMIT_EXCEEDED", "description": str(error)}
                )
                return
            if self.channels[0].warnings:
                answer["warnings"] = bodies.warning_list(self.channels[0].warnings)
        await self.send(answer)


def _endpointing(fields: Fields) -> float | None:
    match (fields.text("endpointing") or "true").lower():
        case "false":
            return None
        case "true":
            return DEFAULT_ENDPOINTING_MS / 1000
    return (fields.number("endpointing", 0, MAX_PAUSE_MS) or 0) / 1000


class _ResultWriter:
    """One channel's results as messages."""

    channel: LiveChannel

    def __init__(self, session: ListenSession, index: int, count: int) -> None:
        self._session, self._index = session, [index, count]
        self._unanswered_finalizes = 0
        self._speaking = False
        self._last_word_end: float | None = None

    async def finalize(self) -> None:
        self._unanswered_finalizes += 1
        await self._session.finalize(self.channel)

    async def on_result(self, result: LiveResult) -> None:
        session, result = self._session, without_late_mark(result)
        words = result.words
        if words and self._last_word_end is not None:
            await self._end_utterance_by(words[0].start)
        if words and session.wants_starts and not self._speaking:
            self._speaking = True
            await session.send({"type": "SpeechStarted", "channel": self._index, "timestamp": words[0].start})
        if result.is_final or session.wants_interim:
            await session.send(self._results(result))
        if result.ends_utterance:
            self._speaking = False
        if session.utterance_gap is None:
            return
        if result.is_final:
            self._last_word_end = words[-1].end if words else self._last_word_end
            await self._end_utterance_by(result.end)
        # Interim words hold the end back, unless the next result takes them back.
        waiting = self._last_word_end is not None and (result.is_final or not words)
        self.channel.on_quiet = self._end_utterance_by if waiting else None

    def _results(self, result: LiveResult) -> dict[str, Any]:
        query, start = self._session.query, round(result.start, 3)
        from_finalize = result.flushed and self._unanswered_finalizes > 0
        self._unanswered_finalizes -= from_finalize
        speakers = self._session.speakers
        words = speakers.numbered(self._index[0], result) if speakers else result.words
        return {
            "type": "Results",
            "channel_index": self._index,
            "start": start,
            "duration": round(round(result.end, 3) - start, 3),
            "is_final": result.is_final,
            "speech_final": result.ends_utterance,
            "from_finalize": from_finalize,
            "channel": {"alternatives": [bodies.alternative(words, query.punctuate, query.verbatim)]},
            "metadata": self._session.metadata,
        }

    async def _end_utterance_by(self, quiet_until: float) -> None:
        last, gap = self._last_word_end, self._session.utterance_gap
        if last is not None and gap is not None and quiet_until - last >= gap:
            self._last_word_end = self.channel.on_quiet = None
            await self._session.send({"type": "UtteranceEnd", "channel": self._index, "last_word_end": last})
