"""The right words from the default model through each protocol, with the vendors' own clients."""

import pytest
import soxr

pytest.importorskip("deepgram")
pytest.importorskip("openai")

from support.sockets import COMPLETED, DELTA, base64_of, events_until, final_text, listen_with_sdk, pieces
from support.tones import pcm16
from tachy.audio import SAMPLE_CLIP_TEXT, SAMPLE_RATE, read_audio, sample_clip_path
from tachy.text.wer import normalized_words

WORDS = normalized_words(SAMPLE_CLIP_TEXT)


def test_a_file_through_openais_client(server):
    reply = server.openai().audio.transcriptions.create(
        model="whisper-1",
        file=sample_clip_path(),
        response_format="verbose_json",
        timestamp_granularities=["word"],
    )
    assert reply.text == SAMPLE_CLIP_TEXT
    assert normalized_words(" ".join(word.word for word in reply.words)) == WORDS


def test_a_file_through_deepgrams_client(server):
    media = server.deepgram().listen.v1.media
    reply = media.transcribe_file(request=sample_clip_path().read_bytes(), punctuate=True)
    (best,) = reply.results.channels[0].alternatives
    assert best.transcript == SAMPLE_CLIP_TEXT
    assert [word.word for word in best.words] == WORDS


def test_live_through_openais_client(server):
    audio = pcm16(soxr.resample(read_audio(sample_clip_path()), SAMPLE_RATE, 24_000))
    with server.openai().realtime.connect(extra_query={"intent": "transcription"}) as connection:
        session = {"type": "transcription", "audio": {"input": {"turn_detection": None}}}
        connection.session.update(session=session)
        for piece in pieces(audio, 4800):
            connection.input_audio_buffer.append(audio=base64_of(piece))
        connection.input_audio_buffer.commit()
        events = events_until(connection, COMPLETED)
    assert normalized_words(events[-1].transcript) == WORDS
    assert "".join(event.delta for event in events if event.type == DELTA) == events[-1].transcript


def test_live_through_deepgrams_client(server):
    messages = pieces(pcm16(read_audio(sample_clip_path())), 3200)
    options = {"encoding": "linear16", "sample_rate": SAMPLE_RATE, "interim_results": "true"}
    assert final_text(listen_with_sdk(server.deepgram(), messages, **options)).split() == WORDS
