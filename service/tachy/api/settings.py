"""What an operator can set. Each field is also a variable `TACHY_<NAME>`."""

import re
from typing import Annotated, Any

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tachy_engines.errors import OptionError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ServerSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TACHY_", frozen=True, hide_input_in_errors=True)

    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    api_key: SecretStr | None = None
    allow_origin: Annotated[tuple[str, ...], NoDecode] = ()
    max_upload_mb: Positive = 1024
    max_audio_seconds: Positive = 6 * 3600
    max_queued_seconds: Positive | None = None
    """By default sized to the device."""
    max_requests: Annotated[int, Field(gt=0)] = 1024
    max_connections: Annotated[int, Field(gt=0)] | None = None
    """By default sized to the limits on requests and streams."""
    idle_seconds: Positive = 30
    min_upload_rate: Positive = 500
    """In bytes a second. The leanest speech codecs need more, even when they are sent as they are spoken."""
    drain_seconds: Seconds = 5
    finish_seconds: Seconds = 20

    @property
    def max_upload_bytes(self) -> int:
        return int(self.max_upload_mb * 2**20)

    @property
    def key(self) -> str:
        """Empty for a server that has none."""
        return self.api_key.get_secret_value() if self.api_key else ""

    @property
    def stop_seconds(self) -> float:
        """From the signal to stop until what is still open is cut off."""
        return self.drain_seconds + self.finish_seconds

    @field_validator("api_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        # An empty key is most often an unset shell variable, and must not open the server to everyone.
        text = key.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("use one or more printable ASCII characters without spaces, or leave it out")
        return SecretStr(text)

    @field_validator("allow_origin", mode="before")
    @classmethod
    def _split_origins(cls, given: str | list[str] | tuple[str, ...]) -> tuple[str, ...]:
        text = given if isinstance(given, str) else ",".join(given)
        origins = [origin.rstrip("/").lower() for origin in text.replace(",", " ").split()]
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/?#@*]+", origin):
                raise ValueError(
                    f"{origin!r} is not an origin; write it as https://example.com, or * for any"
                )
        # Browsers leave out a scheme's default port.
        return tuple(re.sub(r"^(http://.+):80$|^(https://.+):443$", r"\1\2", origin) for origin in origins)


def read_settings(**given: Any) -> ServerSettings:
    """The settings from `given`, then the environment, then the defaults. None counts as not given."""
    try:
        return ServerSettings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name, reason = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
        raise OptionError(f"Bad --{name.replace('_', '-')} (TACHY_{name.upper()}): {reason}.") from None
