"""The filters by every way in: Python, the command line, and the files and sockets of both protocols."""

import json
import random
import re
from pathlib import Path

import pytest

import tachy
from support import command_line
from support.number_beeps import DIGIT_WORDS, number_beeps, number_recognizer
from support.recordings import plain
from support.sockets import (
    COMPLETED,
    LISTEN,
    REALTIME,
    base64_of,
    command,
    final_text,
    listen_with_sdk,
    pieces,
    read_to_close,
    read_until,
    realtime_event,
)
from support.tones import pcm16
from tachy.live.results import join_results
from tachy.live.stream import StreamOptions
from tachy.pipeline.request import RequestOptions

PARTS = ("shop twenty four dollars.", 5, "Card four one", 1.6, "um, nine, four one thanks.", 0.8)
AUDIO = number_beeps(*PARTS)
OPTIONS = {"numbers": "digits", "replace": {"shop": "The Shop"}, "redact": "numbers"}
FILTERED = "The Shop $24. Card [REDACTED] um, [REDACTED] thanks."
FLAGS = ["--numbers", "digits", "--replace", "shop=The Shop", "--redact", "numbers"]
FIELDS = {"numbers": "digits", "replace": "shop=The Shop", "redact": "numbers"}
QUERY = {"numerals": True, "replace": "shop:The Shop", "redact": "pci"}


def assert_no_digit_in(text):
    assert not re.search(rf"\b({'|'.join(DIGIT_WORDS)})\b", text), text


@pytest.fixture(params=[False, True], ids=["windowed", "cached"])
def recognizer(request):
    with number_recognizer(request.param) as recognizer:
        yield recognizer


def test_python_takes_the_options_by_every_way_in(recognizer):
    assert recognizer.transcribe(AUDIO).text.startswith("shop twenty four dollars. Card four one um,")
    assert recognizer.transcribe(AUDIO, **OPTIONS).text == FILTERED
    assert [one.text for one in recognizer.transcribe_many([AUDIO, plain(AUDIO)], **OPTIONS)] == [
        FILTERED
    ] * 2
    runs = []
    assert recognizer.submit(AUDIO, on_words=runs.extend, **OPTIONS).result(30).words == runs
    assert " ".join(word.word for word in runs) == FILTERED
    with recognizer.stream(**OPTIONS) as stream:
        stream.feed(AUDIO)
        stream.finish()
        assert join_results(stream).text == FILTERED


def test_a_number_is_hidden_across_the_cuts_of_a_recording(recognizer):
    audio = number_beeps("Card", *["four", 2.5, "one", 2.5] * 6, "thanks.")
    assert recognizer.transcribe(audio, redact="numbers").text == f"Card {'[REDACTED] ' * 12}thanks."


@pytest.mark.parametrize("seed", range(12))
def test_no_result_shows_a_digit_wherever_utterances_end_and_finalize_falls(recognizer, seed):
    rng, parts = random.Random(seed), ["Card"]
    for word in ["four", "one", "nine,", "twenty"] * 2:
        parts += [word, *rng.choice(([], [], [0.8], [2.4], ["um,"]))]
    results = []
    with recognizer.stream(
        redact="numbers", numbers="digits", endpointing=rng.choice((0, 0.6, None))
    ) as stream:
        for part in [*parts, "thanks."]:
            for piece in pieces(number_beeps(part), rng.choice((800, 2560, 9000))):
                stream.feed(piece)
                results += stream.poll()
            if rng.random() < 0.3:
                stream.finalize()
        stream.finish()
        results += stream
    shown = {word.word.strip(",") for result in results for word in result.words}
    assert shown - {"um"} == {"Card", "[REDACTED]", "thanks."}
    assert {word.strip(",") for result in results for word in result.text.split()} == shown


def test_a_short_number_comes_after_its_wait_though_finalize_came_first(recognizer):
    with recognizer.stream(redact="numbers") as stream:
        stream.feed(number_beeps("shop twenty four", 0.8))
        stream.finalize()
        assert next(result for result in stream if result.flushed).text in ("shop", "")
        stream.feed(number_beeps(6))
        final = next(result for result in stream if result.is_final)
    assert (final.text, final.ends_utterance) == ("twenty four", True)


@pytest.mark.parametrize(
    "options",
    [{"numbers": "words"}, {"redact": "pii"}, {"replace": "a=b"}, {"redact": "numbers", "language": "ja"}],
)
def test_wrong_options_are_refused_before_any_work(recognizer, options):
    for way_in in (lambda: recognizer.submit(AUDIO, **options), lambda: recognizer.stream(**options)):
        with pytest.raises(tachy.OptionError):
            way_in()
    assert recognizer.open_streams == 0


def test_a_stream_cannot_stop_redacting(recognizer):
    with recognizer.stream(redact="numbers") as stream, pytest.raises(tachy.OptionError):
        stream.change(StreamOptions(RequestOptions(), None, True))


@pytest.fixture
def call(tmp_path, monkeypatch):
    monkeypatch.setattr("tachy.recognizer.load", lambda *_, **__: number_recognizer())
    monkeypatch.chdir(tmp_path)
    Path("call.wav").write_bytes(plain(AUDIO))
    return "call.wav"


@pytest.mark.parametrize("live", [[], ["--live"]])
@pytest.mark.parametrize("format", ["text", "jsonl", "srt", "vtt"])
def test_the_command_line_filters_every_format(call, format, live):
    printed = command_line.tachy("transcribe", call, "--format", format, *FLAGS, *live).stdout
    assert_no_digit_in(printed)
    assert "The Shop $24." in printed and "[REDACTED] thanks." in printed


def test_eval_scores_the_filtered_text(call):
    Path("list.jsonl").write_text(json.dumps({"audio_filepath": call, "text": FILTERED}))
    for flags, perfect in ((FLAGS, True), ([], False)):
        report = json.loads(command_line.tachy("eval", "list.jsonl", "--normalizer", "none", *flags).stdout)
        assert (report["wer"] == 0) is perfect


@pytest.mark.parametrize("output", ["out.jsonl", "out/"])
def test_a_run_resumes_only_with_the_same_filters(call, output):
    def run(*flags):
        return command_line.tachy("transcribe", call, "--output", output, *flags)

    assert run(*FLAGS[:4]).exit_code == 0
    assert "Resuming: 1 of 1" in run(*FLAGS[:4]).stderr
    for flags, named in ((FLAGS, "--redact"), (FLAGS[:2], "--replace"), (FLAGS[2:4], "--numbers")):
        refused = run(*flags)
        assert refused.exit_code == 2 and named in refused.stderr


def test_a_replacement_without_its_sign_is_wrong_usage(call):
    refused = command_line.tachy("transcribe", call, "--replace", "shop")
    assert refused.exit_code == 2 and "FROM=TO" in refused.stderr


def test_deepgram_filters_a_file(number_server):
    def best(**query):
        reply = number_server.deepgram().listen.v1.media.transcribe_file(request=plain(AUDIO), **query)
        return reply.results.channels[0].alternatives[0].transcript, reply.model_dump_json()

    text, everything = best(**QUERY, punctuate=True, utterances=True, paragraphs=True)
    assert text == FILTERED
    assert_no_digit_in(everything)
    assert best(**QUERY)[0] == "The Shop $24 card [REDACTED] um [REDACTED] thanks"
    assert best(smart_format=True, replace=["um", "card:"])[0] == "shop $24. 4 1 9, 4 1 thanks."
    for kind in ("numbers", "true", "ssn", "pci,ssn"):
        assert "card [REDACTED]" in best(redact=kind)[0]
    assert "card four one" in best(redact="false")[0]


@pytest.mark.parametrize(
    "query", ["redact=pci&redact=pii", "redact=aggressive_numbers", "redact=true&language=tr"]
)
def test_deepgram_refuses_what_it_would_not_hide(number_server, query):
    assert number_server.http.post(f"/v1/listen?{query}", content=plain(AUDIO)).status_code == 400


def test_deepgram_warns_of_a_language_without_figures(number_server):
    reply = number_server.http.post("/v1/listen?numerals=true&language=pl", content=plain(AUDIO)).json()
    assert any("Figures are for" in one["message"] for one in reply["metadata"]["warnings"])


def test_deepgram_filters_a_socket(number_server):
    options = {"encoding": "linear16", "sample_rate": 16_000, "interim_results": True, "punctuate": True}
    messages = listen_with_sdk(number_server.deepgram(), pieces(pcm16(AUDIO), 3200), **options, **QUERY)
    assert final_text(messages) == FILTERED
    assert_no_digit_in("".join(message.model_dump_json() for message in messages))


def test_finalize_and_configure_in_the_middle_of_a_number_show_no_digit(number_server):
    with number_server.socket(LISTEN + "&redact=numbers&interim_results=true") as socket:
        socket.send(pcm16(number_beeps("Card four")))
        command(socket, "Finalize")
        socket.send(pcm16(number_beeps("one")))
        command(socket, "Configure", keyterms=["zebra"], features={"numerals": True})
        socket.send(pcm16(number_beeps(0.8, "nine, thanks.", 0.8, "shop twenty dollars.")))
        command(socket, "CloseStream")
        messages, _ = read_to_close(socket)
    assert re.fullmatch(r"card (\[REDACTED\] )+thanks shop \$20", final_text(messages))
    assert_no_digit_in("".join(message.model_dump_json() for message in messages))


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": "verbose_json", "timestamp_granularities[]": "word", "include[]": "logprobs"},
        {"stream": "true", "timestamp_granularities[]": "word", "include[]": "logprobs"},
        {"response_format": "srt"},
    ],
)
def test_openai_filters_a_file(number_server, fields):
    body = number_server.post(plain(AUDIO), **FIELDS, **fields).text
    assert "The Shop $24." in body and "[REDACTED] thanks." in body
    assert_no_digit_in(body)


def test_openai_realtime_hides_a_number_across_turns_and_updates(number_server):
    session = {
        "include": ["item.input_audio_transcription.logprobs"],
        "audio": {"input": {"turn_detection": None}},
    }
    events = []
    with number_server.socket(REALTIME + "&redact=numbers&replace=shop%3Dstore") as socket:
        for number, text in enumerate(("Card four", "one", "nine, thanks. shop")):
            session["audio"]["input"]["transcription"] = {"keywords": [f"zebra{'s' * number}"]}
            command(socket, "session.update", session=session)
            command(
                socket, "input_audio_buffer.append", audio=base64_of(pcm16(number_beeps(text, rate=24_000)))
            )
            command(socket, "input_audio_buffer.commit")
            events += read_until(socket, lambda event: event.type == COMPLETED, realtime_event)
    turns = [event.transcript for event in events if event.type == COMPLETED]
    assert turns == ["Card", "", "[REDACTED], thanks. store"]
    assert_no_digit_in("".join(event.model_dump_json() for event in events))


def test_a_number_that_was_held_back_does_not_outlive_its_cleared_audio(number_server):
    with number_server.socket(REALTIME + "&redact=numbers") as socket:
        command(socket, "session.update", session={"audio": {"input": {"turn_detection": None}}})
        for text, ending in (("Card twenty", "clear"), ("shop thanks. Card", "commit")):
            audio = base64_of(pcm16(number_beeps(text, rate=24_000)))
            command(socket, "input_audio_buffer.append", audio=audio)
            command(socket, f"input_audio_buffer.{ending}")
        events = read_until(socket, lambda event: event.type == COMPLETED, realtime_event)
    assert events[-1].transcript == "shop thanks. Card"
    assert_no_digit_in("".join(event.model_dump_json() for event in events))
