"""The stock `openai` package against `WS /v1/realtime`, on a model with caches and on one without."""

import base64
import json
from contextlib import contextmanager

import pytest

from support.recordings import plain
from support.servers import running
from support.sockets import (
    COMPLETED,
    DELTA,
    REALTIME,
    base64_of,
    command,
    events_until,
    pieces,
    read_until,
    realtime_event,
)
from support.tones import SENTENCE, beeps, pcm16
from tachy_engines.backend import NO_TOKENS
from tachy_engines.cpu.backend import FinishedStep

TURN_END = ["input_audio_buffer.committed", "conversation.item.added", "conversation.item.done", COMPLETED]


@contextmanager
def session(server, include=None, **audio_input):
    with (
        server.openai() as client,
        client.realtime.connect(extra_query={"intent": "transcription"}) as connection,
    ):
        events_until(connection, "session.created")
        connection.updated = update(connection, include, **audio_input)[-1]
        yield connection


def update(connection, include=None, **audio_input):
    connection.session.update(
        session={"type": "transcription", "include": include, "audio": {"input": audio_input}}
    )
    return events_until(connection, "session.updated")


def speak(connection, *parts, size=4801):
    for piece in pieces(pcm16(beeps(*parts, rate=24_000)), size):
        connection.input_audio_buffer.append(audio=base64_of(piece))


def commit(connection):
    connection.input_audio_buffer.commit()
    return events_until(connection, COMPLETED)


def deltas(events):
    return "".join(event.delta for event in events if event.type == DELTA)


def kinds(events):
    return [event.type for event in events if event.type != DELTA]


def test_the_session_is_announced_unprompted(server):
    with server.socket(REALTIME, subprotocols=["realtime", "openai-insecure-api-key.any"]) as socket:
        assert socket.subprotocol == "realtime"
        audio = realtime_event(json.loads(socket.recv(20))).session.audio.input
    assert (audio.format.type, audio.format.rate, audio.turn_detection.type) == (
        "audio/pcm",
        24_000,
        "server_vad",
    )


def test_manual_commits(live_server):
    with session(live_server, turn_detection=None) as connection:
        assert connection.updated.session.audio.input.turn_detection is None
        speak(connection, SENTENCE, 3.2, "Echo café")
        first = commit(connection)
        speak(connection, "golf", size=1 << 20)
        second = commit(connection)
    assert kinds(first) == kinds(second) == TURN_END
    assert deltas(first) == first[-1].transcript == f"{SENTENCE} Echo café"
    assert deltas(second) == second[-1].transcript == "golf"
    assert (first[-1].usage.seconds, second[-1].usage.seconds) == (6, 1)
    assert len({getattr(event, "item_id", None) or event.item.id for event in first}) == 1
    assert (first[-4].previous_item_id, second[-4].previous_item_id) == (None, first[-1].item_id)
    assert len({event.event_id for event in first + second}) == len(first + second)


def test_deltas_come_before_the_commit(live_server):
    with session(live_server, turn_detection=None) as connection:
        speak(connection, SENTENCE, SENTENCE)
        early = events_until(connection, DELTA)
        assert deltas(early).startswith("Alpha")
        assert deltas(early + commit(connection)) == f"{SENTENCE} {SENTENCE}"


def test_the_server_detects_turns(live_server):
    with session(live_server, transcription={"model": "gpt-4o-transcribe"}) as connection:
        speak(connection, 0.96, SENTENCE, 2.56, "Echo golf", 2.56)
        turns = [events_until(connection, COMPLETED) for _ in range(2)]
    for events, text, start, end in zip(
        turns, (SENTENCE, "Echo golf"), (960, 4800), (2240, 5440), strict=True
    ):
        assert kinds(events) == [
            "input_audio_buffer.speech_started",
            "input_audio_buffer.speech_stopped",
            *TURN_END,
        ]
        assert deltas(events) == events[-1].transcript == text
        assert events[0].audio_start_ms == pytest.approx(start - 300, abs=200)
        assert events[-5].audio_end_ms == pytest.approx(end + 400, abs=300)
        assert events[0].item_id == events[-1].item_id


def test_a_pause_shorter_than_the_setting_ends_no_turn(live_server):
    turns = {"type": "server_vad", "silence_duration_ms": 3000}
    with session(live_server, turn_detection=turns) as connection:
        speak(connection, "Alpha", 2.0, "golf", 5.0)
        assert events_until(connection, COMPLETED)[-1].transcript == "Alpha golf"


def test_an_empty_commit_completes_with_no_text(server):
    with session(server) as connection:
        events = commit(connection)
    assert (kinds(events), events[-1].transcript) == (TURN_END, "")


def test_cleared_audio_is_in_no_transcript(live_server):
    with session(live_server, turn_detection=None) as connection:
        speak(connection, SENTENCE, 3.2, "Echo")
        connection.input_audio_buffer.clear()
        speak(connection, "golf")
        events_until(connection, "input_audio_buffer.cleared")
        events = commit(connection)
    assert deltas(events) == events[-1].transcript == "golf"


def test_models_that_detect_no_turns_at_openai_detect_none_here(server):
    with session(server, transcription={"model": "gpt-realtime-whisper"}) as connection:
        assert connection.updated.session.audio.input.turn_detection is None
    with server.socket(REALTIME + "&model=gpt-live-transcribe") as socket:
        assert json.loads(socket.recv(20))["session"]["audio"]["input"]["turn_detection"] is None


@pytest.mark.parametrize(("kind", "subtype"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_telephone_audio(server, kind, subtype):
    with session(server, format={"type": kind}, turn_detection=None) as connection:
        connection.input_audio_buffer.append(
            audio=base64_of(plain(beeps(SENTENCE, rate=8000), 8000, "RAW", subtype))
        )
        assert commit(connection)[-1].transcript == SENTENCE


def test_an_update_in_mid_turn_boosts_and_loses_no_word(live_server):
    logprobs = ["item.input_audio_transcription.logprobs"]
    with session(live_server, logprobs, turn_detection=None) as connection:
        speak(connection, "Alpha golf")
        events = update(connection, logprobs, transcription={"keywords": ["kilo"]})
        assert live_server.backend.rows[-1].phrases is None
        speak(connection, "Echo")
        events += commit(connection)
    assert deltas(events) == events[-1].transcript == "Alpha golf Echo"
    assert [entry.token for entry in events[-1].logprobs] == ["Alpha", " golf", " Echo"]
    assert live_server.backend.rows[-1].phrases is not None


def test_an_update_replaces_the_language_in_either_spelling_and_null_clears_the_hints():
    def heard_with(transcription):
        assert "warnings" not in update(connection, transcription=transcription)[-1].model_extra
        speak(connection, "golf")
        commit(connection)
        row = server.backend.rows[-1]
        return row.prompt, row.phrases is not None

    prompts = {"de-DE": 3, "fr-FR": 7, "auto": 9}
    with running(prompts=prompts) as server, session(server, turn_detection=None) as connection:
        assert heard_with({"language": "de", "keywords": ["kilo"]}) == (3, True)
        assert heard_with({"languages": ["fr"]}) == (7, True)
        assert heard_with({"language": "de"}) == (3, True)
        assert heard_with(None) == (9, False)


def test_settings_without_effect_are_named_and_not_echoed(server):
    settings = {"noise_reduction": {"type": "near_field"}, "turn_detection": {"type": "semantic_vad"}}
    with session(server, **settings) as connection:
        audio = connection.updated.session.audio.input
        assert (audio.noise_reduction, audio.turn_detection.type) == (None, "server_vad")
        assert len(connection.updated.warnings) == 2


def audio_input(**settings):
    return {"type": "session.update", "session": {"audio": {"input": settings}}}


@pytest.mark.parametrize(
    ("event", "param"),
    [
        ({"type": "response.create"}, "type"),
        ({"type": {}}, "type"),
        ({"type": "input_audio_buffer.append"}, "audio"),
        ({"type": "input_audio_buffer.append", "audio": "not base64 \u00e9"}, "audio"),
        ({"type": "session.update"}, "session"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "session.type"),
        (
            {"type": "session.update", "session": {"input_audio_format": "pcm16"}},
            "session.input_audio_format",
        ),
        (audio_input(format={"type": "audio/mp3"}), "session.audio.input.format.type"),
        (audio_input(transcription={"keywords": ["x" * 200]}), "session.audio.input.transcription"),
    ],
)
def test_a_bad_event_is_an_error_and_the_session_goes_on(server, event, param):
    with server.socket(REALTIME) as socket:
        socket.send(json.dumps(event | {"event_id": "mine"}))
        error = read_until(socket, lambda event: event.type == "error", realtime_event)[-1].error
        assert (error.type, error.param, error.event_id) == ("invalid_request_error", param, "mine")
        wrapped = base64.encodebytes(pcm16(beeps("golf", rate=24_000))).decode()
        command(socket, "input_audio_buffer.append", audio=wrapped)
        command(socket, "input_audio_buffer.commit")
        assert (
            read_until(socket, lambda event: event.type == COMPLETED, realtime_event)[-1].transcript == "golf"
        )


@pytest.mark.parametrize("message", ["{", "3", b"\0\0"])
def test_a_message_that_is_no_json_object_is_an_error(server, message):
    with server.socket(REALTIME) as socket:
        socket.send(message)
        assert (
            read_until(socket, lambda event: event.type == "error", realtime_event)[-1].error.code
            == "invalid_json"
        )


def test_a_turn_whose_only_word_is_taken_back_still_ends():
    detection = {"type": "server_vad", "silence_duration_ms": 1000}
    with running() as server, session(server, turn_detection=detection) as connection:
        server.backend.log_prob = -1.0
        speak(connection, 0.64, "golf", 0.16)
        events_until(connection, "input_audio_buffer.speech_started")
        server.backend.step = lambda clips: FinishedStep([NO_TOKENS] * len(clips))
        speak(connection, 1.6)
        assert events_until(connection, COMPLETED)[-1].transcript == ""
