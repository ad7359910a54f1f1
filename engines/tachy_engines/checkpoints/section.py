"""Reading another program's config, so that every fault names its key."""

import math
import reprlib
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from tachy_engines.errors import ModelError

_REQUIRED: Any = object()


class Section:
    """One mapping of a config, which remembers the keys that were read."""

    def __init__(self, values: object, path: str = "", resolve: Callable[[Any], Any] = lambda v: v) -> None:
        if not isinstance(values, dict):
            raise ModelError(f"Its config has no {path.rstrip('.') or 'top-level'} section.")
        self._values: dict[Any, Any] = values
        self._path = path
        self._resolve = resolve
        self._read: set[str] = set()

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        self._read.add(key)
        if key in self._values:
            return self._resolve(self._values[key])
        if default is _REQUIRED:
            raise ModelError(f"Its config has no {self._path}{key}.")
        return default

    def section(self, key: str, *, optional: bool = False) -> "Section":
        values = self.get(key, None)
        return Section({} if optional and values is None else values, f"{self._path}{key}.", self._resolve)

    def count(self, key: str, default: Any = _REQUIRED, *, most: int = 1 << 20) -> int:
        value = self.get(key, default)
        if type(value) is not int or not 1 <= value <= most:
            self.refuse(key, f"a whole number from 1 to {most}")
        return value

    def number(self, key: str, default: Any = _REQUIRED) -> float:
        try:
            value = float(self.get(key, default))  # YAML reads 1e-5 as text.
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            self.refuse(key, "a number")
        return value

    def whole_numbers(self, key: str, values: Any, *, least: int) -> tuple[int, ...]:
        """`values`, which were found under `key`."""
        if not isinstance(values, list) or any(
            type(v) is not int or not least <= v < 1 << 20 for v in values
        ):
            self.refuse(key, f"a list of whole numbers from {least} up")
        return tuple(values)

    def choice(self, key: str, implemented: Iterable[Any], default: Any) -> Any:
        implemented = list(implemented)
        value = self.get(key, default)
        if value not in implemented:
            self.refuse(key, " or ".join(map(repr, implemented)))
        return value

    def fixed(self, **defaults: Any) -> None:
        """Options that are implemented at their default only."""
        for key, default in defaults.items():
            self.choice(key, [default], default)

    def refuse(self, key: str, implemented: str) -> NoReturn:
        found = f"is {reprlib.repr(self._values[key])}" if key in self._values else "is left at its default"
        raise ModelError(f"{self._path}{key} {found}, and tachy implements only {implemented}.")

    def refuse_the_rest(self, harmless: str) -> None:
        """Refuse any key that is set, was not read and is not among the words of `harmless`."""
        known = self._read | set(harmless.split())
        rest = [
            f"{self._path}{key}"
            for key, value in self._values.items()
            if key not in known and value is not None
        ]
        if rest:
            raise ModelError(f"Its config sets {', '.join(rest)}, which tachy does not implement.")


def subsampling_stages(encoder: Section, default: int) -> int:
    return int(encoder.choice("subsampling_factor", (2, 4, 8, 16), default)).bit_length() - 1


def attention_heads(encoder: Section, key: str, default: int, width: int) -> int:
    heads = encoder.count(key, default)
    if width % heads:
        encoder.refuse(key, f"a divisor of the width, {width}")
    return heads


def prompt_indices(owner: Section, count: int) -> dict[str, int]:
    prompts = owner.get("prompt_dictionary", None) or {}
    if not isinstance(prompts, dict) or any(
        type(i) is not int or not 0 <= i < count for i in prompts.values()
    ):
        owner.refuse("prompt_dictionary", f"languages with indices below {count}")
    # Unquoted, Norwegian's code is YAML's false.
    return {"no" if language is False else str(language): index for language, index in prompts.items()}
