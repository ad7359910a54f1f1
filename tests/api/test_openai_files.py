"""The stock `openai` package against a real server. It does not check replies, so its models do."""

import json
import math

import openai
import pytest
from openai.types import Model
from openai.types.audio import Transcription, TranscriptionStreamEvent, TranscriptionVerbose
from pydantic import TypeAdapter

from support.recordings import compressed, plain
from support.servers import TRANSCRIPTIONS, running
from support.tones import SENTENCE, WORD_SECONDS, BeepBackend, beeps

LONG_TEXT = " ".join([SENTENCE] * 12)


@pytest.fixture(scope="module")
def client(server):
    with server.openai() as client:
        yield client


@pytest.fixture(scope="module")
def create(client, wav):
    return lambda **options: client.audio.transcriptions.create(
        **{"model": "whisper-1", "file": wav} | options
    )


@pytest.fixture(scope="module")
def long_wav():
    return plain(beeps(*[SENTENCE, 0.8] * 12))


def test_the_plain_answer_is_only_the_text(server, wav):
    assert server.post(wav).json() == {"text": SENTENCE}


@pytest.mark.parametrize("model", ["whisper-1", "gpt-4o-mini-transcribe", "gpt-transcribe", "nova-3", "a/b"])
def test_any_model_name_is_accepted(create, client, model):
    assert create(model=model).text == SENTENCE
    assert client.models.retrieve(model).id == "beeps"


def test_models_lists_the_one_that_is_loaded(client):
    assert [Model.model_validate(model.to_dict()).id for model in client.models.list()] == ["beeps"]


def test_text_and_subtitles(create):
    assert create(response_format="text") == SENTENCE
    assert create(response_format="srt") == f"1\n00:00:00,000 --> 00:00:01,040\n{SENTENCE}\n\n"
    assert create(response_format="vtt") == f"WEBVTT\n\n00:00:00.000 --> 00:00:01.040\n{SENTENCE}\n\n"


@pytest.mark.parametrize("granularities", [[], ["segment"], ["word"], ["word", "segment"]])
def test_verbose_json_has_segments_and_on_request_words(create, granularities):
    audio = plain(beeps(SENTENCE, 0.8, "Echo foxtrot"))
    reply = create(file=audio, response_format="verbose_json", timestamp_granularities=granularities)
    reply = TranscriptionVerbose.model_validate(reply.to_dict())
    assert (reply.text, reply.duration, reply.usage.seconds) == (f"{SENTENCE} Echo foxtrot", 2.72, 3)
    assert [(one.id, one.text, one.start) for one in reply.segments] == [
        (0, SENTENCE, 0),
        (1, "Echo foxtrot", 2.08),
    ]
    assert reply.segments[0].avg_logprob == pytest.approx(-0.1, abs=1e-3)
    if "word" in granularities:
        assert [word.word for word in reply.words] == reply.text.split()
        assert [word.start for word in reply.words[:4]] == pytest.approx([n * WORD_SECONDS for n in range(4)])
    else:
        assert reply.words is None


def test_logprobs_add_up_to_the_text(create):
    reply = Transcription.model_validate(
        create(file=plain(beeps("golf café")), include=["logprobs"]).to_dict()
    )
    assert [entry.token for entry in reply.logprobs] == ["golf", " café"]
    assert bytes(int(byte) for entry in reply.logprobs for byte in entry.bytes).decode() == reply.text
    assert all(math.isclose(entry.logprob, -0.1, abs_tol=1e-3) for entry in reply.logprobs)


def test_streamed_deltas_add_up_to_the_text(create, long_wav):
    *deltas, done = (
        TypeAdapter(TranscriptionStreamEvent).validate_python(event.to_dict())
        for event in create(file=long_wav, stream=True, include=["logprobs"])
    )
    assert (done.type, done.text) == ("transcript.text.done", LONG_TEXT)
    assert "".join(event.delta for event in deltas) == LONG_TEXT
    assert "".join(entry.token for event in deltas for entry in event.logprobs) == LONG_TEXT


def test_words_are_streamed_before_the_end_and_a_late_failure_is_an_event(long_wav):
    backend = BeepBackend()
    backend.shapes = backend.shapes[-1:]  # With one class of lengths, the pieces go in their order.
    step = backend.step
    # The first batch runs, and the second waits.
    backend.step = lambda clips: (step(clips), backend.running.clear())[0]
    with running(backend.recognizer) as server, server.openai() as client:
        events = client.audio.transcriptions.create(model="whisper-1", file=long_wav, stream=True)
        assert next(events).delta.startswith(SENTENCE)
        backend.error = RuntimeError("illegal address")
        backend.running.set()
        with pytest.raises(openai.APIError, match="device has failed"):
            list(events)


def test_streamed_silence_is_one_done_event(create):
    assert [event.text for event in create(file=plain(beeps(2.0)), stream=True)] == [""]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("audio", [b"", b"not audio at all", b"ffconcat version 1.0\nfile s.wav\n"])
def test_bad_audio_is_a_400_that_harms_nothing(create, audio, stream):
    with pytest.raises(openai.BadRequestError) as caught:
        create(file=audio, stream=stream)
    error = caught.value
    assert (error.type, error.param, error.code) == ("invalid_request_error", "file", "invalid_audio")
    assert error.request_id
    assert create().text == SENTENCE


@pytest.mark.parametrize(("container", "codec"), [("webm", "libopus"), ("mp3", "mp3"), ("mp4", "aac")])
def test_the_bytes_tell_the_format_and_not_the_name(create, container, codec):
    audio = compressed(beeps(0.3, SENTENCE, 0.3, rate=48_000), 48_000, container, codec)
    assert create(file=("speech.wav", audio)).text == SENTENCE


def test_a_large_upload_goes_through_a_file(create):
    audio = plain(beeps(*[SENTENCE, 0.8] * 12, rate=96_000), 96_000)
    assert len(audio) > 4 * 2**20
    assert create(file=audio).text == LONG_TEXT


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"response_format": "diarized_json"}, "response_format"),
        ({"response_format": "xml"}, "response_format"),
        ({"known_speaker_names": ["Ann"]}, "known_speaker_names"),
        ({"stream": True, "response_format": "srt"}, "stream"),
        ({"include": ["logprobs"], "response_format": "text"}, "include"),
        ({"include": ["everything"]}, "include"),
        ({"timestamp_granularities": ["letter"]}, "timestamp_granularities"),
        ({"temperature": 7}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"keywords": ["x" * 200]}, None),
    ],
)
def test_what_cannot_be_honoured_is_refused(create, options, param):
    with pytest.raises(openai.BadRequestError) as caught:
        create(**options)
    assert caught.value.param == param


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"temperature": 0.2}, "temperature"),
        ({"prompt": "This is a talk about the phonetic alphabet."}, "prompt"),
        ({"language": "fr"}, "language"),
        ({"languages": ["en", "fr"]}, "languages"),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities"),
        ({"chunking_strategy": {"type": "server_vad", "threshold": 0.9}}, "chunking_strategy"),
        (
            {"extra_body": {"chunking_strategy": '{"type": "server_vad", "threshold": 0.9}'}},
            "chunking_strategy",
        ),
        ({"keywords": ["\u6771\u4eac\r\nx-forged: 1"]}, "cannot spell"),
    ],
)
def test_what_has_no_effect_draws_a_warning(client, wav, options, named):
    reply = client.audio.transcriptions.with_raw_response.create(model="whisper-1", file=wav, **options)
    assert named in reply.headers["x-tachy-warning"]
    assert "x-forged" not in reply.headers
    body = json.loads(reply.text)
    assert body["text"] == SENTENCE
    assert named in body["warnings"][0]


def test_what_clients_send_unasked_draws_no_warning(create):
    reply = create(
        language="en", temperature=0, prompt="", chunking_strategy="auto", extra_body={"vad_filter": True}
    )
    assert reply.to_dict() == {"text": SENTENCE}


def test_keywords_and_a_list_in_the_prompt_are_boosted(server, create):
    create(keywords=["kilo lima", "mike"])
    boosted = server.backend.rows[-1].phrases
    assert boosted is not None
    create(prompt="mike, kilo lima.")
    assert server.backend.rows[-1].phrases is boosted
    create()
    assert server.backend.rows[-1].phrases is None
    create(extra_body={"keywords[0]": "kilo lima", "keywords[1]": "mike"})
    assert server.backend.rows[-1].phrases is boosted


@pytest.mark.parametrize(("asked", "given"), [("en", "en"), ("auto", "unknown"), ("", "unknown")])
def test_verbose_json_names_a_language_only_if_the_request_did(create, asked, given):
    assert create(response_format="verbose_json", language=asked).language == given


def test_the_language_reaches_a_model_that_takes_one(wav):
    with running(prompts={"en-US": 0, "fr-FR": 7, "auto": 9}) as server:
        assert server.post(wav, language="fr").json() == {"text": SENTENCE, "languages": [{"code": "fr"}]}
        assert server.backend.rows[-1].prompt == 7
        assert "does not know the language" in server.post(wav, language="xx").json()["error"]["message"]


FORM = {"content-type": "multipart/form-data; boundary=b"}
FILE_PART = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nRIFF\r\n'


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"json": {"file": "a.wav"}}, "not a multipart form"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "not a multipart form"),
        ({"files": {"file": (None, "calls/my talk.mp3")}}, "name, not its bytes"),
        ({"files": {"audio": b"RIFF"}}, "no part named `file`"),
        ({"files": {"audio": bytes(1_100_000)}}, "other than `file`"),
        ({"files": [("file", b"a"), ("file", b"b")]}, "two files"),
        ({"files": [("x", b"")] * 8200}, "8,192 parts"),
        ({"content": FILE_PART, "headers": FORM}, "stops before"),
        ({"content": b"--b\r\nno header\r\n\r\n", "headers": FORM}, "malformed"),
    ],
)
def test_a_bad_form_is_a_400_that_names_the_cause(server, request_, cause):
    reply = server.http.post(TRANSCRIPTIONS, **request_)
    assert reply.status_code == 400
    assert cause in reply.json()["error"]["message"]


def test_a_form_may_arrive_in_pieces_of_any_size(server, wav):
    head = FILE_PART.removesuffix(b"RIFF\r\n")
    body = (
        head + wav + b'\r\n--b\r\nContent-Disposition: form-data; name="response_format"\r\n\r\ntext\r\n--b--'
    )
    pieces = (body[start : start + 7] for start in range(0, len(body), 7))
    assert server.http.post(TRANSCRIPTIONS, content=pieces, headers=FORM).text == SENTENCE


def test_other_routes_and_methods_get_the_error_shape(server, client, wav):
    with pytest.raises(openai.NotFoundError, match="/v1/audio/transcriptions"):
        client.audio.translations.create(model="whisper-1", file=wav)
    reply = server.http.get(TRANSCRIPTIONS)
    assert (reply.status_code, reply.headers["allow"], reply.json()["error"]["code"]) == (
        405,
        "POST",
        "no_route",
    )
