"""Standard input as the one live stream of a run, whose result is written at its end or at Ctrl-C."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from tempfile import TemporaryFile

from tachy.audio import AudioError, AudioTooLong, LiveDecoder
from tachy.audio.conform import Samples
from tachy.batch.follow import decoded_blocks, listen, piped_bytes
from tachy.batch.runner import Heard, Results, Sources
from tachy.batch.transcribers import check_request
from tachy.live.results import LiveResult, join_results
from tachy.pipeline.request import RequestOptions
from tachy.recognizer import Recognizer
from tachy.text.languages import ModelLanguages
from tachy.text.transcript import detecting_language


class PipedStream:
    def __init__(self, decoder: LiveDecoder, peeked: bool) -> None:
        """If the input was `peeked` at, its first bytes are in its buffer."""
        self.interrupted = False
        """The result is of the audio up to Ctrl-C. Once it is written, the run is to end as interrupted."""
        self._decoder, self._head = decoder, sys.stdin.buffer.read1() if peeked else b""  # type: ignore[union-attr]
        self._warnings: list[str] = []

    def results(self, recognizer: Recognizer, request: RequestOptions, _: Sources, heard: Heard) -> Results:
        common = check_request(recognizer, request)
        finals: list[LiveResult] = []
        error = None

        def keep(final: LiveResult) -> None:
            finals.append(final)
            heard(final.end - final.start)

        with recognizer.stream(options=request, interim=False) as stream:
            try:
                error = listen(stream, self._blocks(request), keep)
            except KeyboardInterrupt:
                if not finals or not finals[-1].end:
                    raise
                self.interrupted = True
        warnings = (*self._warnings, *(text for text in stream.warnings if text not in common))
        transcript = replace(join_results(finals), warnings=warnings)
        yield error or detecting_language(transcript, ModelLanguages(recognizer.checkpoint).codes)

    def _blocks(self, request: RequestOptions) -> Iterator[Samples]:
        """What cannot be decoded as it comes, such as most M4A, is read whole and then as a file."""
        pieces, started = piped_bytes(request.limits, self._head), False
        with TemporaryFile() as spool:

            def kept_until_started() -> Iterable[bytes]:
                for piece in pieces:
                    if not started:
                        spool.write(piece)
                    yield piece

            try:
                for block in decoded_blocks(self._decoder, kept_until_started(), request.limits):
                    started = started or len(block) > 0
                    yield block
                self._warnings += self._decoder.warnings
                return
            except AudioError as error:
                if started or not spool.tell() or isinstance(error, AudioTooLong):
                    raise
            spool.writelines(pieces)
            spool.seek(0)
            with request.audio_opener()(spool) as audio:
                yield from audio
            self._warnings += audio.warnings
