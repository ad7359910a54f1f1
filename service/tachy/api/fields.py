"""Typed values out of a form or a query."""

import math
from collections.abc import Collection

from tachy.api.refusals import invalid

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
NO_VALUE = frozenset({"false", "0", "none", "null"})


class Fields:
    """Each name has a list of values. Where one is wanted, the last counts. Blank values count as absent."""

    def __init__(self, values: dict[str, list[str]]) -> None:
        self._values = values

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def names(self) -> Collection[str]:
        return self._values.keys()

    def all(self, name: str) -> list[str]:
        values = self._values.get(name)
        return [text for value in values if (text := value.strip())] if values else []

    def text(self, name: str) -> str | None:
        values = self.all(name)
        return values[-1] if values else None

    def is_on(self, name: str) -> bool:
        """Whether an option of any type is given as something other than false."""
        return any(value.lower() not in NO_VALUE for value in self.all(name))

    def flag(self, name: str) -> bool:
        text = self.text(name) or "false"
        if text.lower() not in _TRUTH:
            raise invalid(name, f"`{name}` is {text!r:.40}. Use true or false.")
        return _TRUTH[text.lower()]

    def choices(self, name: str, allowed: Collection[str]) -> list[str]:
        values = [part.strip().lower() for value in self.all(name) for part in value.split(",")]
        for value in values:
            if value not in allowed:
                raise invalid(name, f"`{name}` is {value!r:.40}. Use one of {', '.join(allowed)}.")
        return values

    def choice(self, name: str, allowed: Collection[str]) -> str | None:
        values = self.choices(name, allowed)
        return values[-1] if values else None

    def number(self, name: str, low: float, high: float) -> float | None:
        text = self.text(name)
        if text is None:
            return None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise invalid(name, f"`{name}` is {text!r:.40}. Use a number from {low:g} to {high:g}.")
        return value

    def integer(self, name: str, low: int, high: int) -> int | None:
        value = self.number(name, low, high)
        if value is not None and not value.is_integer():
            raise invalid(name, f"`{name}` is {value}. Use a whole number.")
        return None if value is None else int(value)
