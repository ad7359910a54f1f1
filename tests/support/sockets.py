"""Reading the two live protocols, with every message checked against the SDK's own model."""

import base64
import json

from deepgram.listen.v1.socket_client import V1SocketClientResponse
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed

LISTEN = "/v1/listen?encoding=linear16&sample_rate=16000"
REALTIME = "/v1/realtime?intent=transcription"
COMPLETED = "conversation.item.input_audio_transcription.completed"
DELTA = "conversation.item.input_audio_transcription.delta"

listen_message = TypeAdapter(V1SocketClientResponse).validate_python
realtime_event = TypeAdapter(RealtimeServerEvent).validate_python


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def command(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def base64_of(data):
    return base64.b64encode(data).decode()


def read_until(socket, done, model=listen_message):
    messages = [model(json.loads(socket.recv(20)))]
    while not done(messages[-1]):
        messages.append(model(json.loads(socket.recv(20))))
    return messages


def read_to_close(socket, model=listen_message):
    """The messages, and the server's close frame."""
    messages = []
    try:
        while True:
            messages.append(model(json.loads(socket.recv(20))))
    except ConnectionClosed as closed:
        return messages, closed.rcvd


def listen_with_sdk(client, messages, **options):
    with client.listen.v1.connect(model="nova-3", **options) as socket:
        for message in messages:
            socket.send_media(message)
        socket.send_close_stream()
        return [listen_message(reply.model_dump(exclude_unset=True)) for reply in socket]


def finals(messages, channel=0):
    results = [message for message in messages if message.type == "Results"]
    return [result for result in results if result.is_final and result.channel_index[0] == channel]


def said(result):
    return result.channel.alternatives[0].transcript


def final_text(messages, channel=0):
    return " ".join(filter(None, map(said, finals(messages, channel))))


def events_until(connection, kind):
    """From the `openai` package's connection."""
    events = []
    while not events or events[-1].type not in (kind, "error"):
        events.append(realtime_event(connection.recv().to_dict()))
    assert events[-1].type == kind, events[-1]
    return events
