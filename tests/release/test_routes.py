"""Every route, field and message that `tachy serve` honoured, on a server started with every setting."""

import base64
import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest
import soundfile
from websockets.sync.client import connect

KEY, ORIGIN = "secret", "http://localhost:3000"
METRICS = """audio_seconds_total requests_total request_latency_seconds queue_wait_seconds batch_fill_ratio
    batch_rows open_requests open_streams queued_audio_seconds ready gpu_memory_bytes"""
TRANSCRIPTION = "conversation.item.input_audio_transcription"


@pytest.fixture(scope="module", params=["flags", "variables"])
def client(request, stored, streaming_model):
    """Between them, the two servers have both kinds of model, and one process or several."""
    settings = {"device": "cpu", "precision": "fp32", "max-clip-seconds": 40, "batch-seconds": 80}
    settings |= {"memory-gb": 1, "threads": 1, "host": "127.0.0.1", "port": 0, "api-key": KEY}
    settings |= {"allow-origin": ORIGIN, "max-upload-mb": 1, "max-audio-seconds": 20, "max-requests": 8}
    settings |= {"max-queued-seconds": 600, "max-streams": 4, "idle-seconds": 60, "drain-seconds": 1}
    command, environment = [sys.executable, "-m", "tachy.cli", "serve"], dict(os.environ)
    if request.param == "flags":
        settings |= {"model": streaming_model, "chunk-ms": 560, "workers": 2}
        command += [f"--{name}={value}" for name, value in settings.items()]
    else:
        settings |= {"model": stored / "model", "workers": 1}
        environment |= {f"TACHY_{name.upper().replace('-', '_')}": str(v) for name, v in settings.items()}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            while not (ready := re.search(r"Ready at ([^\s,]+)", log)):
                line = server.stderr.readline()
                assert line, log
                log += line
            headers = {"Authorization": f"Bearer {KEY}"}
            with httpx.Client(base_url=ready[1], headers=headers, timeout=60, trust_env=False) as client:
                yield client
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0
        finally:
            server.kill()


@pytest.fixture(scope="module")
def pcm(speech):
    return soundfile.read(speech, dtype="int16")[0].tobytes()


@pytest.fixture
def upload(client, speech):
    def upload(fields, audio=None, status=200):
        reply = client.post(
            "/v1/audio/transcriptions", data=fields, files={"file": audio or speech.read_bytes()}
        )
        assert reply.status_code == status, reply.text
        return reply

    return upload


def open_socket(client, path, *subprotocols):
    return connect(f"ws://{client.base_url.netloc.decode()}{path}", subprotocols=subprotocols, proxy=None)


def ask(socket, kind, done, **fields):
    """Sends a message, and returns all that comes up to the first of which `done` is a part."""
    socket.send(json.dumps({"type": kind, **fields}))
    replies = [json.loads(socket.recv(60))]
    while not replies[-1].items() >= done.items():
        assert replies[-1]["type"].lower() != "error", replies[-1]
        replies.append(json.loads(socket.recv(60)))
    return replies


def test_the_page_health_and_descriptions(client):
    assert client.get("/").headers["content-type"].startswith("text/html")
    assert client.get("/health").json().items() >= {"status": "ready", "devices": ["cpu"]}.items()
    assert client.get("/openapi.json").json()["paths"].keys() >= {"/v1/audio/transcriptions", "/v1/listen"}
    (model,) = client.get("/v1/models").json()["data"]
    assert client.get("/v1/models/whisper-1").json()["object"] == model["object"] == "model"


def test_keys_origins_and_request_ids(client):
    def status(**headers):
        return client.get("/v1/models", headers=headers).status_code

    assert (status(Authorization=f"Token {KEY}"), status(Authorization="Bearer wrong")) == (200, 401)
    assert (status(Origin=ORIGIN), status(Origin="http://localhost:3001")) == (200, 403)
    assert client.get("/v1/models", headers={"X-Request-Id": "mine"}).headers["X-Request-Id"] == "mine"


def test_openai_formats(upload):
    text = upload({"model": "whisper-1"}).json()["text"]
    assert text and upload({"response_format": "text"}).text.strip() == text
    assert upload({"response_format": "srt"}).text.startswith("1\n00:00:0")
    assert upload({"response_format": "vtt"}).text.startswith("WEBVTT")
    verbose = upload(
        {"response_format": "verbose_json", "timestamp_granularities[]": ["word", "segment"]}
    ).json()
    assert verbose["text"] == text and verbose["language"] and verbose["duration"] > 4
    assert verbose["words"][0].keys() >= {"word", "start", "end"}
    assert verbose["segments"][0].keys() >= {"text", "start", "end", "tokens", "seek", "no_speech_prob"}

    lines = upload({"stream": "true"}).text.splitlines()
    *deltas, done = [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data: {")]
    assert ({delta["type"] for delta in deltas}, done["type"]) == (
        {"transcript.text.delta"},
        "transcript.text.done",
    )
    assert "".join(delta["delta"] for delta in deltas) == done["text"] == text


def test_openai_fields(upload):
    fields = {"keywords[]": ["river"], "prompt": "train, weather", "language": "en", "include[]": "logprobs"}
    reply = upload(fields | {"temperature": "0.2", "chunking_strategy": "auto", "response_format": "json"})
    assert reply.json()["logprobs"][0].keys() >= {"token", "logprob"}
    assert "temperature" in reply.headers["X-Tachy-Warning"] and reply.json()["warnings"]
    assert upload({"languages[]": "en", "keywords[0]": "river", "unheard_of": "1"}).json()["text"]


def test_errors_and_limits(client, upload):
    assert upload({}, b"no audio", 400).json()["error"].keys() >= {"message", "type", "param", "code"}
    upload({}, bytes(2**20 + 1000), 413)
    reply = client.post("/v1/listen?encoding=mulaw&sample_rate=8000", content=bytes(21 * 8000))
    assert reply.status_code == 413 and reply.json().keys() >= {"err_code", "err_msg", "request_id"}
    assert (client.get("/v1/absent").status_code, client.put("/v1/listen").status_code) == (404, 405)


def test_deepgram_files(client, speech):
    def listen(query, audio):
        return client.post(f"/v1/listen?{query}", content=audio).raise_for_status().json()

    query = "model=nova-3&version=latest&punctuate=true&smart_format=true&keyterm=river&keywords=train:2"
    query += "&language=en&tag=mine&extra=a:b&utterances=true&utt_split=0.8&paragraphs=true&alternatives=1"
    reply = listen(query, speech.read_bytes())
    (best,) = reply["results"]["channels"][0]["alternatives"]
    assert best["words"][0].keys() >= {"word", "punctuated_word", "start", "end", "confidence"}
    assert best["transcript"] and best["paragraphs"]["paragraphs"] and reply["results"]["utterances"]
    assert (reply["metadata"]["tags"], reply["metadata"]["extra"]) == (["mine"], {"a": "b"})

    served = "diarize detect_entities dictation filler_words measurements numerals profanity_filter"
    served += " detect_language no_delay mip_opt_out"
    query = "&".join(f"{name}=true" for name in served.split()) + "&language_hint=en"
    assert listen(query, speech.read_bytes())["metadata"]["warnings"]
    for encoding, size in {"linear16": 2, "linear32": 4, "mulaw": 1, "alaw": 1}.items():
        reply = listen(
            f"encoding={encoding}&sample_rate=8000&channels=2&multichannel=true", bytes(8000 * size)
        )
        assert (len(reply["results"]["channels"]), reply["metadata"]["duration"]) == (2, 0.5)


def test_deepgram_live(client, pcm):
    query = "encoding=linear16&sample_rate=16000&channels=1&interim_results=true&endpointing=600"
    query += "&utterance_end_ms=1000&vad_events=true&keyterm=river&language=en&punctuate=true"
    with open_socket(client, f"/v1/listen?{query}", "token", KEY) as socket:
        socket.send(pcm)
        socket.send(json.dumps({"type": "KeepAlive"}))
        replies = ask(socket, "Finalize", {"from_finalize": True})
        ask(socket, "Configure", {"type": "ConfigureSuccess"}, keyterms=["train"])
        ask(socket, "CloseStream", {"type": "Metadata"})
        assert list(socket) == [] and socket.close_code == 1000
    assert "SpeechStarted" in {reply["type"] for reply in replies}
    finals = [reply for reply in replies if reply["type"] == "Results" and reply["is_final"]]
    assert any(final["channel"]["alternatives"][0]["transcript"] for final in finals)
    assert finals[0].keys() >= {"start", "duration", "speech_final", "channel_index"}


def test_openai_live(client, pcm):
    def update(**audio):
        session = {"type": "transcription", "audio": {"input": audio}}
        session["include"] = ["item.input_audio_transcription.logprobs"]
        return ask(socket, "session.update", {"type": "session.updated"}, session=session)

    with open_socket(client, "/v1/realtime", "realtime", f"openai-insecure-api-key.{KEY}") as socket:
        assert json.loads(socket.recv(60))["type"] == "session.created"
        update(format={"type": "audio/pcmu"}, turn_detection={"type": "semantic_vad", "eagerness": "high"})
        update(format={"type": "audio/pcma"}, noise_reduction={"type": "near_field"})
        update(turn_detection={"type": "server_vad", "silence_duration_ms": 700, "threshold": 0.5})
        update(transcription={"model": "whisper-1", "languages": ["en"], "delay": "low"})
        hints = {"keywords": ["river"], "prompt": "train", "language": "en", "languages": None}
        update(format={"type": "audio/pcm", "rate": 16_000}, transcription=hints, turn_detection=None)
        ask(socket, "input_audio_buffer.clear", {"type": "input_audio_buffer.cleared"})
        socket.send(
            json.dumps({"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()})
        )
        events = ask(socket, "input_audio_buffer.commit", {"type": f"{TRANSCRIPTION}.completed"})
        ask(socket, "response.create", {"type": "error"})
    kinds = {"input_audio_buffer.committed", "conversation.item.added", "conversation.item.done"}
    assert {event["type"] for event in events} >= kinds | {f"{TRANSCRIPTION}.delta"}
    assert events[-1]["transcript"] and events[-1]["logprobs"]


def test_metrics(client, upload):
    upload({})
    text = client.get("/metrics").text
    assert all(f"tachy_{name}" in text for name in METRICS.split())
    assert 'tachy_audio_seconds_total{mode="file"}' in text and "process_resident_memory_bytes" in text
    assert 'tachy_requests_total{route="/v1/audio/transcriptions",status="200"}' in text
