"""Reading a request's body within the limits: raw, or as a multipart form with one file."""

import asyncio
import logging
import re
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import lru_cache
from typing import IO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from tachy.api.refusals import ClientLeft, Refusal
from tachy.api.service import Service
from tachy.api.settings import ServerSettings
from tachy.system.faults import no_temporary_space

log = logging.getLogger("tachy")

MEMORY_BYTES = 2 * 2**20
"""An upload goes to a temporary file in pieces of this size; a smaller one never touches the disk."""
MAX_FIELD_BYTES = 2**20
MAX_PARTS = 8192
"""The longest lists of phrases and of replacements fit together."""
FORM_OVERHEAD_BYTES = MAX_FIELD_BYTES + 256 * MAX_PARTS
SLICE_BYTES, TURN_SECONDS = 64 * 2**10, 0.005
"""A form that is slow to parse, as one of many parts is, takes turns with other clients."""
_BYTES_A_PIECE = 256
"""What it takes to hold a piece of any size."""
_MAX_NAME_BYTES = 1024
_LIST_MARK = re.compile(r"\[[0-9]*\]$")
_FILE_NAME = re.compile(rb"[^\x00-\x1f]+\.[A-Za-z0-9]{2,4}")


class Upload:
    """The bytes of one recording."""

    def __init__(self, max_bytes: int) -> None:
        self.size = 0
        self._max_bytes = max_bytes
        self._held: list[bytes | memoryview] = []
        self._held_bytes = 0
        self._file: IO[bytes] | None = None

    def add(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if self.size > self._max_bytes:
            raise _too_large(self._max_bytes)
        self._held.append(data)
        self._held_bytes += len(data) + _BYTES_A_PIECE

    def is_a_file_name(self) -> bool:
        """As when curl's `@` is left out."""
        return self.size <= _MAX_NAME_BYTES and bool(_FILE_NAME.fullmatch(b"".join(self._held)))

    async def spill(self) -> None:
        if self._held_bytes >= MEMORY_BYTES:
            await asyncio.to_thread(self._write)

    async def source(self) -> bytes | IO[bytes]:
        if self._file is None:
            whole, self._held = b"".join(self._held), []
            return whole
        await asyncio.to_thread(self._write)
        self._file.seek(0)
        return self._file

    def close(self) -> None:
        if self._file is not None:
            # Freeing a large file's blocks takes a while.
            asyncio.get_running_loop().run_in_executor(None, _discard, self._file)

    def _write(self) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="tachy-")  # noqa: SIM115
            self._file.writelines(self._held)
            self._file.flush()
        except OSError as error:
            log.error("An upload cannot be stored. %s", no_temporary_space(error))
            message = f"The server cannot store the upload ({error.strerror}). Try again later."
            raise Refusal(503, "no_storage", message) from error
        self._held, self._held_bytes = [], 0


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, the last bytes fail once more.
        file.close()


def _too_large(max_bytes: int) -> Refusal:
    return Refusal(
        413,
        "upload_too_large",
        f"The upload is over this server's limit of {max_bytes / 2**20:g} MB (--max-upload-mb). "
        "Compress the audio, or send it in parts.",
    )


def _too_slow(settings: ServerSettings) -> Refusal:
    return Refusal(
        408,
        "upload_stalled",
        f"The upload fell {settings.idle_seconds:g} s (--idle-seconds) behind the least rate of "
        f"{settings.min_upload_rate:g} bytes a second (--min-upload-rate). Send the request again.",
    )


async def body_chunks(request: Request, service: Service, overhead: int = 0) -> AsyncIterator[bytes]:
    """The body as it arrives. `overhead` is what it may hold beside the audio."""
    settings = service.settings
    room = settings.max_upload_bytes + overhead
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > room:
        raise _too_large(settings.max_upload_bytes)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "unsupported_encoding", "Send the body without a Content-Encoding.")
    # Waiting uses up the client's time, and each byte earns a little back.
    patience, more = settings.idle_seconds, True
    while more:
        began = time.monotonic()
        try:
            message = await service.from_client(request.receive, patience)
        except TimeoutError:
            raise _too_slow(settings) from None
        if message["type"] == "http.disconnect":
            raise ClientLeft
        chunk, more = message.get("body", b""), message.get("more_body", False)
        room -= len(chunk)
        if room < 0:
            raise _too_large(settings.max_upload_bytes)
        patience += len(chunk) / settings.min_upload_rate - (time.monotonic() - began)
        patience = min(patience, settings.idle_seconds)
        yield chunk


async def read_form(request: Request, service: Service, upload: Upload) -> dict[str, list[str]]:
    """Put the part named `file` in `upload`, and return the others by name, less any `[]` or `[0]`."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise _bad_form("The body is not a multipart form")
    form = _Form(upload)
    try:
        parser = form.parser(options[b"boundary"])
        async for chunk in body_chunks(request, service, FORM_OVERHEAD_BYTES):
            await _parse_in_turns(parser, chunk)
            await upload.spill()
    except FormParserError as error:
        raise _bad_form("The multipart form is malformed") from error
    if not form.ended:
        raise _bad_form("The multipart form stops before its last boundary")
    if not form.has_file:
        raise _bad_form("The form has no part named `file`")
    if upload.is_a_file_name():
        raise _bad_form("`file` holds a file's name, not its bytes")
    return form.fields


async def _parse_in_turns(parser: MultipartParser, chunk: bytes) -> None:
    began = time.monotonic()
    for start in range(0, len(chunk), SLICE_BYTES):
        if time.monotonic() - began > TURN_SECONDS:
            await asyncio.sleep(min(time.monotonic() - began, 10 * TURN_SECONDS))
            began = time.monotonic()
        parser.write(chunk[start : start + SLICE_BYTES])


def _form_too_large(cause: str) -> Refusal:
    return Refusal(400, "invalid_form", f"{cause}. Shorten its lists of phrases, or its prompt.")


def _bad_form(cause: str) -> Refusal:
    remedy = "Send multipart/form-data with the audio as `file`, as in curl -F file=@speech.wav."
    return Refusal(400, "invalid_form", f"{cause}. {remedy}", param="file")


@lru_cache(256)
def _part_name(disposition: bytes) -> bytes:
    """Cached, as clients send the same few headers, and parsing one is a large share of a request's work."""
    return parse_options_header(disposition)[1].get(b"name", b"")


class _Form:
    """Gathers what the parser finds."""

    def __init__(self, upload: Upload) -> None:
        self.fields: dict[str, list[str]] = {}
        self.has_file = self.ended = False
        self._upload = upload
        self._header = self._header_value = self._name = b""
        self._value = bytearray()
        self._field_bytes = self._parts = 0

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_field,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_part_data": self._on_part_data,
                "on_part_end": self._on_part_end,
                "on_end": self._on_end,
            },
        )

    def _on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._name = _part_name(self._header_value)
            if self._name == b"file" and self.has_file:
                raise Refusal(
                    400, "invalid_form", "The form has two files. Send one in each request.", "file"
                )
        self._header = self._header_value = b""

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == b"file":
            self._upload.add(memoryview(data)[start:end])
            return
        self._field_bytes += end - start
        if self._field_bytes > MAX_FIELD_BYTES:
            raise _form_too_large(f"The form's parts other than `file` hold over {MAX_FIELD_BYTES >> 20} MB")
        self._value += data[start:end]

    def _on_part_end(self) -> None:
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise _form_too_large(f"The form has over {MAX_PARTS:,} parts")
        if self._name == b"file":
            self.has_file = True
        elif self._value:
            name = _LIST_MARK.sub("", self._name.decode(errors="replace"))
            self.fields.setdefault(name, []).append(self._value.decode(errors="replace"))
        self._name = b""
        self._value.clear()

    def _on_end(self) -> None:
        self.ended = True
