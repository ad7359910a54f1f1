"""`WS /v1/listen`, on a model with caches and on one without."""

import hashlib
import json
from itertools import pairwise

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from support.recordings import compressed, plain
from support.servers import running, wait_until
from support.sockets import (
    LISTEN,
    command,
    final_text,
    finals,
    listen_with_sdk,
    pieces,
    read_to_close,
    read_until,
    said,
)
from support.tones import PLAIN_SENTENCE, SENTENCE, beeps, pcm16
from tachy.api.deepgram.query import NO_DETECTION

RAW = {"encoding": "linear16", "sample_rate": 16_000}
TWO_UTTERANCES = pcm16(beeps(0.48, SENTENCE, 3.2, "Echo golf"))


def test_the_sdk_gets_finals_that_tile_the_audio_and_then_metadata(live_server):
    *results, metadata = listen_with_sdk(live_server.deepgram(), pieces(TWO_UTTERANCES, 3200), **RAW)
    assert [(said(one), one.speech_final) for one in results] == [(PLAIN_SENTENCE, True), ("echo golf", True)]
    assert all(one.is_final and not one.from_finalize for one in results)
    assert results[0].start == 0
    assert all(a.start + a.duration == pytest.approx(b.start) for a, b in pairwise(results))
    assert results[-1].start + results[-1].duration == pytest.approx(metadata.duration) == 5.6
    assert results[1].channel.alternatives[0].words[0].start == pytest.approx(4.96, abs=0.2)
    assert (metadata.type, metadata.sha256) == ("Metadata", hashlib.sha256(TWO_UTTERANCES).hexdigest())
    assert {one.metadata.request_id for one in results} == {metadata.request_id}


@pytest.mark.parametrize("size", [1001, 1 << 20])
def test_the_size_of_messages_changes_nothing(live_server, size):
    client = live_server.deepgram()
    usual, odd = (listen_with_sdk(client, pieces(TWO_UTTERANCES, n), **RAW) for n in (3200, size))
    assert [one.channel for one in finals(odd)] == [one.channel for one in finals(usual)]


def test_interim_results_come_while_the_speech_goes_on(live_server):
    with live_server.socket(LISTEN + "&interim_results=true&punctuate=true") as socket:
        socket.send(pcm16(beeps(SENTENCE)))
        (interim,) = read_until(socket, lambda message: True)
        assert not interim.is_final
        assert said(interim).startswith("Alpha")
        socket.send(b"")
        messages, close = read_to_close(socket)
    assert (final_text(messages), close.code) == (SENTENCE, 1000)


def test_finalize_answers_with_the_last_words_and_the_stream_goes_on(live_server):
    with live_server.deepgram().listen.v1.connect(model="nova-3", **RAW) as socket:
        for words, text in (("Alpha golf", "alpha golf"), (None, ""), ("Echo", "echo")):
            if words:
                socket.send_media(pcm16(beeps(words)))
            socket.send_keep_alive()
            socket.send_finalize()
            result = socket.recv()
            assert (said(result), result.is_final, result.from_finalize) == (text, True, True)


@pytest.mark.parametrize(("endpointing", "utterances"), [("10", 2), ("2500", 2), ("5000", 1), ("false", 1)])
def test_endpointing_sets_the_pause_that_ends_an_utterance(live_server, endpointing, utterances):
    messages = listen_with_sdk(live_server.deepgram(), [TWO_UTTERANCES], endpointing=endpointing, **RAW)
    assert sum(one.speech_final for one in finals(messages)) == utterances
    assert final_text(messages) == f"{PLAIN_SENTENCE} echo golf"


def test_speech_started_and_utterance_end(live_server):
    with live_server.socket(LISTEN + "&vad_events=true&utterance_end_ms=2000") as socket:
        socket.send(pcm16(beeps(0.48, SENTENCE, 1.5)))
        started, final = read_until(socket, lambda message: message.type == "Results")
        assert (started.type, started.timestamp) == ("SpeechStarted", pytest.approx(0.48, abs=0.2))
        with pytest.raises(TimeoutError):
            socket.recv(0.2)
        socket.send(pcm16(beeps(2.0)))
        (ended,) = read_until(socket, lambda message: True)
        assert (ended.type, ended.last_word_end) == (
            "UtteranceEnd",
            final.channel.alternatives[0].words[-1].end,
        )
        socket.send(pcm16(beeps("golf", 1.3, "Echo")))
        command(socket, "CloseStream")
        kinds = [message.type for message in read_to_close(socket)[0]]
    assert kinds == ["SpeechStarted", "Results", "SpeechStarted", "Results", "Metadata"]


@pytest.mark.parametrize(
    ("encoding", "subtype", "rate"),
    [
        ("mulaw", "ULAW", 8000),
        ("alaw", "ALAW", 8000),
        ("linear16", "PCM_16", 44_100),
        ("linear32", "FLOAT", 48_000),
    ],
)
def test_raw_audio_at_any_rate(server, encoding, subtype, rate):
    raw = plain(beeps(SENTENCE, rate=rate), rate, "RAW", subtype)
    messages = listen_with_sdk(server.deepgram(), pieces(raw, 999), encoding=encoding, sample_rate=rate)
    assert (final_text(messages), messages[-1].duration) == (PLAIN_SENTENCE, pytest.approx(1.28, abs=0.01))


@pytest.mark.parametrize("container", ["webm", "ogg", "wav"])
def test_a_container_needs_no_encoding(server, container):
    samples = beeps(0.3, SENTENCE, rate=48_000)
    data = (
        plain(samples, 48_000)
        if container == "wav"
        else compressed(samples, 48_000, container, "libopus", piped=True)
    )
    assert final_text(listen_with_sdk(server.deepgram(), pieces(data, 1500))) == PLAIN_SENTENCE


def test_channels_are_mixed_unless_multichannel(server):
    stereo = pieces(pcm16(np.stack([beeps("Alpha charlie", 0.64), beeps(0.64, "Echo golf")], axis=1)), 1001)
    apart = listen_with_sdk(server.deepgram(), stereo, channels=2, multichannel="true", **RAW)
    assert (final_text(apart, 0), final_text(apart, 1), apart[-1].channels) == (
        "alpha charlie",
        "echo golf",
        2,
    )
    mixed = listen_with_sdk(server.deepgram(), stereo, channels=2, **RAW)
    assert final_text(mixed) == "alpha charlie echo golf"


def test_configure_replaces_the_keyterms_and_times_go_on(live_server):
    with live_server.socket(LISTEN) as socket:
        socket.send(pcm16(beeps("Alpha golf")))
        command(socket, "Configure", keyterms=["x" * 200])
        messages = read_until(socket, lambda message: message.type == "ConfigureFailure")
        assert live_server.backend.rows[-1].phrases is None
        command(socket, "Configure", features={"dictation": True})
        messages += read_until(socket, lambda message: message.type == "ConfigureFailure")
        command(socket, "Configure", keyterms=[f"kilo {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"])
        messages += read_until(socket, lambda message: message.type == "ConfigureSuccess")
        socket.send(pcm16(beeps("Echo")))
        command(socket, "CloseStream")
        messages += read_to_close(socket)[0]
    assert final_text(messages) == "alpha golf echo"
    assert finals(messages)[-1].channel.alternatives[0].words[0].start == pytest.approx(0.64, abs=0.2)
    assert live_server.backend.rows[-1].phrases is not None


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"type": []}', '{"type": "Finalize", "channel": 3}', "[" * 100_000]
)
def test_a_bad_command_is_an_error_and_the_stream_goes_on(server, text):
    with server.socket(LISTEN) as socket:
        socket.send(text)
        socket.send(pcm16(beeps("golf")))
        command(socket, "CloseStream")
        messages, _ = read_to_close(socket)
    assert (messages[0].variant, final_text(messages)) == ("SchemaError", "golf")


def test_audio_that_cannot_be_decoded_closes_with_the_cause(server):
    with server.socket("/v1/listen") as socket:
        socket.send(pcm16(beeps(SENTENCE)))
        (error,), close = read_to_close(socket)
    assert "encoding and sample rate" in error.description
    assert (close.code, close.reason[:9]) == (1008, "DATA-0000")


@pytest.mark.parametrize("container", ["ogg", "wav"])
def test_the_words_before_damage_come_ahead_of_the_error(live_server, container):
    samples = beeps(0.3, SENTENCE, rate=48_000)
    if container == "ogg":
        good, bad = (
            compressed(samples, 48_000, "ogg", "libopus", piped=True),
            np.random.default_rng(0).bytes(200_000),
        )
    else:
        good, bad = plain(samples, 48_000), plain(beeps("golf", rate=8000), 8000, "WAV", "GSM610")
    with live_server.socket("/v1/listen") as socket:
        socket.send(good)
        socket.send(bad)
        messages, close = read_to_close(socket)
    assert (final_text(messages), messages[-1].variant, close.code) == (PLAIN_SENTENCE, "DataError", 1008)


@pytest.mark.parametrize("path", ["/v1/listen", LISTEN])
def test_a_stream_without_audio_closes_cleanly(server, path):
    with server.socket(path) as socket:
        command(socket, "CloseStream")
        messages, close = read_to_close(socket)
    assert (messages[-1].duration, close.code) == (0, 1000)


@pytest.mark.parametrize(
    "query", ["encoding=linear16", "encoding=mulaw&sample_rate=0", "redact=phi", "endpointing=x"]
)
def test_a_bad_query_is_refused_at_the_handshake(server, query):
    with pytest.raises(InvalidStatus) as caught:
        server.socket(f"/v1/listen?{query}")
    response = caught.value.response
    assert (response.status_code, json.loads(response.body)["err_code"]) == (400, "Bad Request")


def test_options_without_effect_are_named_at_the_handshake_and_at_the_end(server):
    with server.socket(LISTEN + "&diarize=true&no_delay=true&numerals=false") as socket:
        assert "diarize" in socket.response.headers["x-tachy-warning"]
        command(socket, "CloseStream")
        assert [one["parameter"] for one in read_to_close(socket)[0][-1].warnings] == ["diarize"]


def test_detect_language_is_warned_if_the_model_cannot_or_if_it_gives_a_list(server):
    def warnings(server, query):
        with server.socket(f"{LISTEN}&{query}") as socket:
            return socket.response.headers.get_all("x-tachy-warning")

    assert warnings(server, "detect_language=true&language=de") == [NO_DETECTION]
    with running(prompts={"de-DE": 0, "fr-FR": 7, "auto": 9}) as multilingual:
        assert warnings(multilingual, "detect_language=true") == []
        (warning,) = warnings(multilingual, "detect_language=de&detect_language=fr")
    assert warning.startswith("The list in `detect_language`")


def test_a_call_on_a_full_server_keeps_its_place_through_a_change_of_keyterms():
    with running(max_streams=1) as server:
        freed = []
        server.service.recognizer._streams.give_back = lambda: freed.append(True)
        with server.socket(LISTEN) as socket:
            socket.send(pcm16(beeps("Alpha golf")))
            command(socket, "Configure", keyterms=["kilo"])
            messages = read_until(socket, lambda message: message.type == "ConfigureSuccess")
            assert final_text(messages) == "alpha golf" and not freed
        wait_until(lambda: freed)
