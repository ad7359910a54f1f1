"""Alignment and adaptation run on one device."""

from tachy_engines.devices import resolve_devices
from tachy_engines.errors import OptionError


def resolve_one_device(device: str) -> str:
    first, *others = resolve_devices(device)
    if others:
        raise OptionError(f"This command uses one device. Use --device {first}.")
    return first
