"""Why a recording is refused, and the limits that it is held to."""

from dataclasses import dataclass

from tachy_engines.errors import ModelError, OptionError, TachyError


class AudioError(TachyError, ValueError):
    """The input cannot be read as audio."""


class AudioTooLong(AudioError):
    """The input is past a limit, in seconds or in bytes."""


class ModelOverflow(AudioError, ModelError):
    """The model's numbers overflowed on this recording. Like any `AudioError`, it says nothing of others."""


@dataclass(frozen=True)
class AudioLimits:
    """The most that one recording may be. None is no limit."""

    max_seconds: float | None = None
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("max_seconds", self.max_seconds), ("max_bytes", self.max_bytes)):
            if value is not None and not value > 0:
                raise OptionError(f"{name} is {value}. Use a positive number, or leave it out.")

    def check_seconds(self, seconds: float) -> None:
        if self.max_seconds is not None and seconds > self.max_seconds:
            raise AudioTooLong(
                f"The audio is longer than the limit of {self.max_seconds:g} s. Split it, or raise the limit."
            )

    def check_bytes(self, size: int) -> None:
        if self.max_bytes is not None and size > self.max_bytes:
            raise AudioTooLong(
                f"The file is larger than the limit of {self.max_bytes:,} bytes. "
                "Compress or split it, or raise the limit."
            )


NO_LIMITS = AudioLimits()
