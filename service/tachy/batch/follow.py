"""One live stream, printed while it is spoken."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from tachy.audio import SAMPLE_RATE, AudioError, AudioLimits, AudioSource, LiveDecoder
from tachy.audio.conform import Samples
from tachy.batch.formats import json_line, word_records
from tachy.batch.writing import StandardOutput
from tachy.live.results import LiveResult
from tachy.live.stream import Stream
from tachy.pipeline.request import RequestOptions
from tachy.system.faults import MachineError
from tachy.text.transcript import join_words
from tachy.text.turns import voice_name
from tachy_engines.errors import TachyError

log = logging.getLogger("tachy")


def piped_bytes(limits: AudioLimits, head: bytes = b"") -> Iterator[bytes]:
    """Standard input, as it arrives, after the `head` that has been read already."""
    # Unbuffered: a read returns what there is, and holds no lock that would block the interpreter's exit.
    pipe = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    size = 0
    while data := head or pipe.read(1 << 13):
        limits.check_bytes(size := size + len(data))
        head = b""
        yield data
    if not size:
        raise AudioError("Nothing came on standard input. Check the program that writes to it.")


def decoded_blocks(decoder: LiveDecoder, pieces: Iterable[bytes], limits: AudioLimits) -> Iterator[Samples]:
    samples = 0
    for block in map(decoder.feed, pieces):
        limits.check_seconds((samples := samples + len(block)) / SAMPLE_RATE)
        yield block
    yield decoder.finish()


def piped_blocks(decoder: LiveDecoder, limits: AudioLimits, name: str) -> Iterator[Samples]:
    yield from decoded_blocks(decoder, piped_bytes(limits), limits)
    for warning in decoder.warnings:
        log.warning("%s: %s", name, warning)


def file_blocks(source: AudioSource, request: RequestOptions, name: str) -> Iterator[Samples]:
    with request.audio_opener()(source) as audio:
        yield from audio
    for warning in audio.warnings:
        log.warning("%s: %s", name, warning)


def listen(
    stream: Stream, blocks: Iterator[Samples], on_result: Callable[[LiveResult], None]
) -> AudioError | None:
    """Gives the audio's failure, if any. Ctrl-C is raised only after the last words."""
    errors: list[AudioError] = []

    def feed() -> None:
        try:
            for block in blocks:
                stream.feed(block)
        except AudioError as error:
            errors.append(error)
        except MachineError as error:
            stream.fail(error)
        except TachyError:
            pass  # The stream has ended, and its reader knows why.
        except Exception as error:
            stream.fail(error)
        stream.finish()

    threading.Thread(target=feed, name="tachy-live-input", daemon=True).start()
    try:
        for result in stream:
            on_result(result)
    except KeyboardInterrupt:
        stream.finish()
        for result in stream:
            on_result(result)
        raise
    return errors[0] if errors else None


def follow(stream: Stream, blocks: Iterator[Samples], name: str, as_json: bool) -> bool:
    """Print words once they are settled. False if the audio failed."""
    printer, known_warnings = _Printer(name, as_json), len(stream.warnings)
    error = listen(stream, blocks, printer.print)
    for warning in stream.warnings[known_warnings:]:
        log.warning("%s: %s", name, warning)
    if error:
        log.error("%s: %s", name, error)
        if as_json:
            printer.output.write(json_line({"audio_filepath": name, "error": str(error)}))
    return not error


class _Printer:
    """As text, an utterance a line and a speaker's turn a paragraph. As JSON, a final result a line."""

    def __init__(self, name: str, as_json: bool) -> None:
        self._name, self._as_json = name, as_json
        self.output = StandardOutput()
        self._printed = 0
        """Characters of the result under way."""
        self._in_line = False
        self._voice: str | None = None

    def print(self, result: LiveResult) -> None:
        self.output.write(self._json(result) if self._as_json else self._text(result).encode())

    def _json(self, result: LiveResult) -> bytes:
        if not (result.is_final and result.words):
            return b""
        times = {"start": round(result.start, 3), "duration": round(result.end - result.start, 3)}
        words = word_records(result.words)
        return json_line({"audio_filepath": self._name, **times, "text": result.text, "words": words})

    def _text(self, result: LiveResult) -> str:
        text = result.text[self._printed : result.settled]
        if result.words and result.words[0].speaker is not None:
            text = self._turns(result)
        elif text and self._in_line and not self._printed and not result.attached:
            text = " " + text
        self._in_line |= bool(text)
        self._printed = 0 if result.is_final else max(self._printed, result.settled)
        if result.ends_utterance and self._in_line:
            text, self._in_line = text + "\n", False
        return text

    def _turns(self, final: LiveResult) -> str:
        text = ""
        for voice, words in groupby(final.words, voice_name):
            if voice != self._voice:
                text += "\n" * (self._in_line + (self._voice is not None)) + f"[{voice}] "
            elif self._in_line:
                text += " "
            text += join_words(words)
            self._voice, self._in_line = voice, True
        return text
