"""The stock `deepgram-sdk` against `POST /v1/listen`."""

import hashlib

import numpy as np
import pytest
from deepgram.core.api_error import ApiError
from deepgram.types import ListenV1Response

from support.recordings import compressed, plain
from support.servers import running
from support.tones import PLAIN_SENTENCE, SENTENCE, beeps
from tachy.api.deepgram import bodies
from tachy.text.transcript import Word


@pytest.fixture(scope="module")
def media(server):
    return server.deepgram().listen.v1.media


def listen(server, audio, **query):
    reply = server.http.post("/v1/listen", content=audio, params=query)
    assert reply.status_code == 200, reply.text
    return ListenV1Response.model_validate(reply.json())


def best(reply, channel=0):
    return reply.results.channels[channel].alternatives[0]


def test_the_sdk_gets_words_and_metadata(media, wav):
    reply = media.transcribe_file(request=wav, model="nova-3", tag=["a"], extra=["call:7"])
    assert best(reply).transcript == PLAIN_SENTENCE
    assert [(word.word, word.start) for word in best(reply).words[:2]] == [("alpha", 0), ("bravo", 0.32)]
    assert best(reply).confidence == pytest.approx(np.exp(-0.1), abs=1e-3)
    metadata = reply.metadata
    assert (metadata.sha256, metadata.duration, metadata.channels) == (
        hashlib.sha256(wav).hexdigest(),
        1.28,
        1,
    )
    assert metadata.model_info[metadata.models[0]]["name"] == "beeps"
    assert (metadata.tags, metadata.extra) == (["a"], {"call": "7"})


@pytest.mark.parametrize("query", [{}, {"encoding": "linear16", "sample_rate": 16_000}])
def test_a_form_is_refused_and_not_heard_as_audio(server, wav, query):
    reply = server.http.post("/v1/listen", files={"file": wav}, params=query)
    assert reply.status_code == 400
    assert "--data-binary" in reply.json()["err_msg"]


def test_the_body_may_be_chunked(media, wav):
    pieces = (wav[start : start + 5] for start in range(0, len(wav), 5))
    assert best(media.transcribe_file(request=pieces)).transcript == PLAIN_SENTENCE


@pytest.mark.parametrize("option", ["punctuate", "smart_format"])
def test_punctuation_is_kept_on_request(server, wav, option):
    alternative = best(listen(server, wav, **{option: True}))
    assert alternative.transcript == SENTENCE
    assert (alternative.words[1].word, alternative.words[1].punctuated_word) == ("bravo", "bravo,")


@pytest.mark.parametrize(
    ("written", "bare"),
    [
        ('"Don\'t," \u2014 U.S. \u00bfQu\u00e9?', "don't u.s qu\u00e9"),
        ("$100, 20\u20ac. (-5\u00b0) .5 50%! & C#", "$100 20\u20ac -5\u00b0 .5 50% & c#"),
        ("\u09ad\u09be\u09b2\u09cb\u0964 \u0939\u0948\u0964", "\u09ad\u09be\u09b2\u09cb \u0939\u0948"),
    ],
)
def test_without_punctuation_what_is_spoken_stays(written, bare):
    words = [Word(word, 0, 0, 1) for word in written.split()]
    assert bodies.alternative(words, punctuate=False)["transcript"] == bare


def test_utterances_and_paragraphs_follow_pauses(server):
    audio = plain(beeps(SENTENCE, 0.8, "Echo golf", 2.0, "café"))
    reply = listen(server, audio, utterances=True, paragraphs=True)
    assert [one.transcript for one in reply.results.utterances] == [PLAIN_SENTENCE, "echo golf", "café"]
    assert best(reply).paragraphs.transcript == f"{SENTENCE} Echo golf\n\ncafé"
    assert [len(one.sentences) for one in best(reply).paragraphs.paragraphs] == [2, 1]
    assert len(listen(server, audio, utterances=True, utt_split=1.5).results.utterances) == 2


def test_multichannel_keeps_the_channels_apart(server):
    stereo = plain(np.stack([beeps("Alpha charlie", 0.64), beeps(0.64, "Echo golf")], axis=1))
    reply = listen(server, stereo, multichannel=True, utterances=True)
    assert [best(reply, channel).transcript for channel in (0, 1)] == ["alpha charlie", "echo golf"]
    assert [one.channel for one in reply.results.utterances] == [0, 1]
    assert reply.metadata.channels == 2
    assert best(listen(server, stereo)).transcript == "alpha charlie echo golf"


@pytest.mark.parametrize(
    ("encoding", "subtype"),
    [("linear16", "PCM_16"), ("linear32", "FLOAT"), ("mulaw", "ULAW"), ("alaw", "ALAW")],
)
def test_raw_samples(server, encoding, subtype):
    samples = np.repeat(beeps(SENTENCE, rate=8000)[:, None], 2, axis=1)
    raw = plain(samples, 8000, "RAW", subtype)
    reply = listen(server, raw, encoding=encoding, sample_rate=8000, channels=2)
    assert (best(reply).transcript, reply.metadata.duration) == (PLAIN_SENTENCE, 1.28)
    assert reply.metadata.sha256 == hashlib.sha256(raw).hexdigest()
    assert "warnings" not in reply.metadata.model_extra


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "asf"])
def test_a_files_own_header_wins_over_the_query(server, container):
    samples = beeps(SENTENCE)
    audio = (
        compressed(samples, 16_000, "asf", "pcm_s16le")
        if container == "asf"
        else plain(samples, container=container)
    )
    assert best(listen(server, audio, encoding="linear16", sample_rate=8000)).transcript == PLAIN_SENTENCE
    assert best(listen(server, audio, encoding="linear16")).transcript == PLAIN_SENTENCE


def test_silence_has_every_field(server):
    reply = listen(server, plain(beeps(1.0)), smart_format=True, utterances=True)
    assert (best(reply).transcript, best(reply).words, reply.results.utterances) == ("", [], [])


def test_keyterms_and_keywords_are_boosted(server, media, wav):
    media.transcribe_file(request=wav, keyterm=["kilo lima", "mike"])
    boosted = server.backend.rows[-1].phrases
    assert boosted is not None
    reply = listen(server, wav, keywords=["kilo lima:2", "mike"])
    assert server.backend.rows[-1].phrases is boosted
    assert reply.metadata.warnings[0]["parameter"] == "keywords"


@pytest.mark.parametrize("option", ["diarize", "profanity_filter", "filler_words", "detect_language"])
def test_what_frameworks_send_unasked_is_a_warning_when_on(server, wav, option):
    assert [one["parameter"] for one in listen(server, wav, **{option: True}).metadata.warnings] == [option]
    assert "warnings" not in listen(server, wav, **{option: False}, no_delay=True).metadata.model_extra


@pytest.mark.parametrize(
    "options",
    [
        {"redact": "pii"},
        {"summarize": "v2"},
        {"search": "a"},
        {"keywords": "mike:-5"},
        {"encoding": "g729"},
        {"encoding": "linear16"},
        {"utt_split": -1},
    ],
)
def test_what_cannot_be_honoured_is_refused(media, options):
    with pytest.raises(ApiError) as caught:
        media.transcribe_file(request=bytes(4000), **options)
    assert (caught.value.status_code, caught.value.body["err_code"]) == (400, "Bad Request")
    assert (
        f"`{next(iter(options))}`" in caught.value.body["err_msg"]
        or "keyword" in caught.value.body["err_msg"]
    )


def test_bad_audio_is_a_400(server):
    reply = server.http.post("/v1/listen", content=b"not audio")
    assert (reply.status_code, reply.json()["err_code"]) == (400, "Bad Request")
    assert reply.json()["request_id"] == reply.headers["dg-request-id"]


def test_no_url_is_fetched_or_called_back(media, wav):
    with running() as bystander:
        with pytest.raises(ApiError, match="fetches no URLs"):
            media.transcribe_url(url=f"{bystander.url}/v1/models")
        with pytest.raises(ApiError, match="contacts no other host"):
            media.transcribe_file(request=wav, callback=f"{bystander.url}/v1/models")
        assert bystander.metric("tachy_requests_total") == 0
