"""Why a request is not served, in each protocol's shape."""

import logging
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

from tachy.audio import AudioError, AudioTooLong
from tachy.live.stream import TooManyStreams
from tachy.scheduler import SlotsFull
from tachy.system.faults import MachineError, machine_fault
from tachy_engines.errors import DeviceError, ModelError, OptionError

log = logging.getLogger("tachy")

RETRY_SECONDS = 1
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_DEEPGRAM_CODES = {
    400: "Bad Request",
    401: "INVALID_AUTH",
    403: "FORBIDDEN",
    413: "PAYLOAD_TOO_LARGE",
    429: "TOO_MANY_REQUESTS",
}


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content)


class ClientLeft(Exception):
    """There is no one to answer."""


class Refusal(Exception):
    """`code` is for programs and logs. `message` may quote the client, so it goes to the client alone."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.param = status, code, message, param

    def for_openai(self) -> dict[str, Any]:
        kind = (
            "server_error" if self.status >= 500 else _OPENAI_TYPES.get(self.status, "invalid_request_error")
        )
        return {"message": self.message, "type": kind, "param": self.param, "code": self.code}

    def for_deepgram(self, request_id: str) -> dict[str, Any]:
        code = _DEEPGRAM_CODES.get(self.status, self.code.upper())
        return {"err_code": code, "err_msg": self.message, "request_id": request_id}

    def response(self, path: str, request_id: str) -> Response:
        is_deepgram = path.endswith(("/listen", "/auth/grant"))
        body = self.for_deepgram(request_id) if is_deepgram else {"error": self.for_openai()}
        headers = {}
        if self.status in (429, 503):
            headers["retry-after"] = str(RETRY_SECONDS)
        elif self.status == 401:
            headers["www-authenticate"] = "Bearer"
        elif self.status == 408:
            headers["connection"] = "close"
        return Json(body, self.status, headers)


def invalid(param: str, message: str) -> Refusal:
    return Refusal(400, "invalid_value", message, param)


def unsupported(param: str, reason: str) -> Refusal:
    return Refusal(400, "unsupported_option", f"`{param}` is not supported: {reason}. Leave it out.", param)


def let_go_of_audio(error: BaseException | None) -> None:
    """A decoder's error holds its frames, they hold the audio, and a cycle keeps all until a collection."""
    if isinstance(error, AudioError | MachineError):
        error.__traceback__ = error.__context__ = error.__cause__ = None


def as_refusal(error: BaseException, request_id: str) -> Refusal:
    let_go_of_audio(error)
    match error:
        case Refusal():
            return error
        case TooManyStreams() | SlotsFull():
            message = "The server has its limit of live streams open (--max-streams). Try again shortly."
            return Refusal(429, "too_many_streams", message)
        case ModelError():  # Not a 500, which clients would send again.
            return Refusal(422, "model_overflow", str(error))
        case AudioTooLong():
            return Refusal(413, "audio_too_long", str(error), "file")
        case AudioError():
            return Refusal(400, "invalid_audio", str(error), "file")
        case OptionError():
            return Refusal(400, "invalid_value", str(error))
        case DeviceError():
            return Refusal(
                503, "device_failed", "The server's device has failed. Try again after it restarts."
            )
    if fault := machine_fault(error):
        log.error("request_id=%s %s", request_id, fault)
        message = "The server is short of memory, disk space or open files. Try again shortly."
        return Refusal(503, "out_of_resources", message)
    log.error("request_id=%s failed unexpectedly", request_id, exc_info=error)
    return Refusal(
        500, "internal_error", f"The server failed on request {request_id}. Its log has the cause."
    )
