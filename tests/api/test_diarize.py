"""Speakers in both protocols, held to the stock SDKs' models."""

import json

import numpy as np
import pytest
from deepgram.types import ListenV1Response
from openai.types.audio import TranscriptionDiarized, TranscriptionStreamEvent, TranscriptionVerbose
from pydantic import TypeAdapter

from support.recordings import plain
from support.servers import running
from support.sockets import finals, listen_with_sdk, pieces
from support.tones import SENTENCE, beeps, pcm16, said_by
from tachy.api.openai import bodies

TURN = " ".join([SENTENCE] * 3)
TURNS = [said_by(speaker, beeps(TURN, 0.64)) for speaker in (1, 0, 1)]
CALL = np.concatenate(TURNS)
WAV, SPEAKERS = plain(CALL), [0] * 12 + [1] * 12 + [0] * 12
SIDES = np.stack([np.concatenate([0 * TURNS[0], TURNS[0]]), np.concatenate([TURNS[0], 0 * TURNS[0]])], axis=1)
RAW = {"encoding": "linear16", "sample_rate": 16_000}


@pytest.fixture(scope="module")
def voiced():
    with running(voiced=True) as address:
        yield address


def listen(server, audio, **query):
    reply = server.deepgram().listen.v1.media.transcribe_file(request=audio, **query)
    return ListenV1Response.model_validate(reply.model_dump(exclude_unset=True))


def words_of(channel):
    return channel.alternatives[0].words


@pytest.mark.parametrize("option", [{"diarize": True}, {"diarize_model": "latest"}])
def test_deepgram_labels_words_utterances_and_paragraphs(voiced, option):
    reply = listen(voiced, WAV, utterances=True, paragraphs=True, **option)
    (channel,), utterances = reply.results.channels, reply.results.utterances
    paragraphs = channel.alternatives[0].paragraphs
    assert [word.speaker for word in words_of(channel)] == SPEAKERS
    assert [word.speaker for one in utterances for word in one.words] == SPEAKERS
    assert [one.speaker for one in utterances] == [one.speaker for one in paragraphs.paragraphs] == [0, 1, 0]
    assert paragraphs.transcript == "\n\n".join(f"Speaker {speaker}: {TURN}" for speaker in (0, 1, 0))
    assert reply.metadata.diarize_info.model_uuid and not hasattr(reply.metadata, "warnings")


def test_deepgram_takes_a_count_and_says_nothing_of_speakers_unasked(voiced):
    one = voiced.http.post("/v1/listen?diarize=true&speakers=1", content=WAV).json()
    assert {word["speaker"] for word in one["results"]["channels"][0]["alternatives"][0]["words"]} == {0}
    paragraphs = voiced.http.post("/v1/listen?paragraphs=true&speakers=1", content=WAV).json()["results"]
    text = paragraphs["channels"][0]["alternatives"][0]["paragraphs"]["transcript"]
    assert (text.count("Speaker 0: "), text.count("\n\n")) == (1, 1)
    unasked = voiced.http.post("/v1/listen?diarize=false&utterances=true&paragraphs=true", content=WAV)
    assert "speaker" not in unasked.text.lower()


def test_deepgram_numbers_speakers_across_channels(voiced):
    reply = listen(voiced, plain(SIDES), diarize=True, multichannel=True)
    assert [{word.speaker for word in words_of(side)} for side in reply.results.channels] == [{1}, {0}]
    client, sent = voiced.deepgram(), pieces(pcm16(SIDES), 6400)
    messages = listen_with_sdk(client, sent, diarize=True, multichannel=True, channels=2, **RAW)
    sides = [[word.speaker for one in finals(messages, n) for word in words_of(one.channel)] for n in (0, 1)]
    assert sorted(sides) == [[0] * 12, [1] * 12]


@pytest.mark.parametrize("cached", [False, True], ids=["windowed", "cached"])
def test_a_socket_labels_its_finals_and_guesses_for_interims(cached):
    with running(voiced=True, cached=cached) as server:
        sent = pieces(pcm16(CALL), 3200)
        *results, metadata = listen_with_sdk(
            server.deepgram(), sent, diarize=True, interim_results=True, **RAW
        )
    assert [word.speaker for one in finals(results) for word in words_of(one.channel)] == SPEAKERS
    assert {word.speaker for one in results for word in words_of(one.channel)} == {0, 1}
    assert not hasattr(metadata, "warnings")


def transcribe(server, **fields):
    return server.openai().audio.transcriptions.create(model="gpt-4o-transcribe-diarize", file=WAV, **fields)


def test_openai_gives_diarized_json_whole_and_streamed(voiced):
    reply = transcribe(voiced, response_format="diarized_json", chunking_strategy="auto")
    whole = TranscriptionDiarized.model_validate(reply.to_dict())
    assert [(one.speaker, one.text) for one in whole.segments] == [(who, SENTENCE) for who in "AAABBBAAA"]
    assert len({one.id for one in whole.segments}) == 9
    assert whole.text == " ".join([TURN] * 3) and whole.duration == len(CALL) / 16_000

    checked = TypeAdapter(TranscriptionStreamEvent).validate_python
    *events, done = (
        checked(one.to_dict()) for one in transcribe(voiced, response_format="diarized_json", stream=True)
    )
    deltas, segments = events[:-9], events[-9:]
    assert "".join(one.delta for one in deltas) == done.text == whole.text
    assert [one.to_dict() for one in segments] == [one.to_dict() for one in whole.segments]


def test_speakers_past_z_get_two_letters():
    assert [bodies._letters(speaker) for speaker in (0, 25, 26, 52)] == ["A", "Z", "AA", "BA"]


def test_the_speakers_field_labels_every_format_that_has_a_place_for_it(voiced):
    def answer(format, **fields):
        return voiced.post(WAV, response_format=format, speakers="2", **fields)

    assert answer("text").text == "\n\n".join(f"[Speaker {speaker}] {TURN}" for speaker in (0, 1, 0))
    assert (
        f"[Speaker 1] {SENTENCE}" in answer("srt").text and f"<v Speaker 1>{SENTENCE}" in answer("vtt").text
    )
    verbose = TranscriptionVerbose.model_validate(
        answer("verbose_json", timestamp_granularities="word").json()
    )
    assert [word.speaker for word in verbose.words] == SPEAKERS
    assert [segment.speaker for segment in verbose.segments] == SPEAKERS[::4]
    events = answer("json", stream="true", timestamp_granularities="word").text.split("data: ")
    assert [word["speaker"] for word in json.loads(events[-2])["words"]] == SPEAKERS
    assert "`speakers` had no effect" in answer("json").json()["warnings"][0]


@pytest.mark.parametrize("count", ["0", "33", "two", "1.5", "9" * 5000])
def test_a_wrong_count_is_refused(voiced, count):
    assert voiced.post(WAV, speakers=count).json()["error"]["param"] == "speakers"
    reply = voiced.http.post("/v1/listen", params={"speakers": count}, content=WAV)
    assert reply.status_code == 400 and "from 1 to 32" in reply.json()["err_msg"]


def test_a_model_with_no_head_says_so(voiced, server):
    assert [one.http.get("/v1/models").json()["data"][0]["speakers"] for one in (voiced, server)] == [
        True,
        False,
    ]
    refused = [server.post(WAV, response_format="diarized_json"), server.post(WAV, speakers="auto")]
    refused += [
        server.http.post(f"/v1/listen?{one}", content=WAV) for one in ("speakers=2", "diarize_model=v2")
    ]
    assert all(reply.status_code == 400 and "no speaker head" in reply.text for reply in refused)
    assert (
        "no speaker head"
        in server.http.post("/v1/listen?diarize=true", content=WAV).headers["x-tachy-warning"]
    )
