"""The failures that a user can act on. Each message names the cause and the remedy."""


class TachyError(Exception):
    """Base of every error that tachy raises on purpose."""


class ModelError(TachyError):
    """The model cannot be fetched, read or run as it is."""


class DeviceError(TachyError):
    """The device cannot be used, or has failed."""


class OptionError(TachyError, ValueError):
    """An option has a value that cannot be honoured."""
