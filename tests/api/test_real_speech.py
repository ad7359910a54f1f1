"""The right words from a real recording, through `tachy serve` and the starter model, by every way in."""

import numpy as np
import pytest
import soxr
from kaldialign import edit_distance

from support.recordings import plain
from support.servers import process
from support.sockets import COMPLETED, base64_of, events_until, final_text, listen_with_sdk, pieces
from support.tones import pcm16
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest


class Recording:
    def __init__(self, entry):
        self.samples, self.words = read_audio(entry.source), entry.text.split()

    def at(self, rate, after=0.0):
        silences = (0, round(after * SAMPLE_RATE))
        return soxr.resample(np.pad(self.samples, silences), SAMPLE_RATE, rate)

    def check(self, text):
        """The model may miss one word."""
        assert edit_distance(self.words, text.split())["total"] <= 1, text


@pytest.fixture(scope="module")
def recording(shared):
    return Recording(next(iter(read_manifest(shared / "speech/sample/manifest.jsonl"))))


@pytest.fixture(scope="module")
def starter(recording, tmp_path_factory):
    arguments = ("-m", "tachy.cli", "serve", "--model", "starter", "--device", "cpu", "--port", "0")
    with process(tmp_path_factory.mktemp("starter") / "log", *arguments) as address:
        yield address


def test_a_file_through_both_sdks(starter, recording):
    flac = plain(recording.samples, container="FLAC")
    text = starter.openai().audio.transcriptions.create(model="whisper-1", file=flac).text
    recording.check(text)
    reply = starter.deepgram().listen.v1.media.transcribe_file(request=flac)
    assert reply.results.channels[0].alternatives[0].transcript == text


def test_live_through_deepgrams_sdk(starter, recording):
    messages = pieces(pcm16(recording.samples), 1001)
    options = {"encoding": "linear16", "sample_rate": 16_000, "interim_results": "true"}
    recording.check(final_text(listen_with_sdk(starter.deepgram(), messages, **options)))


def test_live_through_openais_sdk_with_the_turn_found_by_the_server(starter, recording):
    with starter.openai().realtime.connect(extra_query={"intent": "transcription"}) as connection:
        turns = {"turn_detection": {"type": "server_vad", "silence_duration_ms": 1200}}
        connection.session.update(session={"type": "transcription", "audio": {"input": turns}})
        for piece in pieces(pcm16(recording.at(24_000, after=3)), 4800):
            connection.input_audio_buffer.append(audio=base64_of(piece))
        recording.check(events_until(connection, COMPLETED)[-1].transcript)
