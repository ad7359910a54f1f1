"""Which release this is."""

from importlib import metadata


def version() -> str:
    """A source tree that is run without being installed has no metadata."""
    try:
        return metadata.version("tachy")
    except metadata.PackageNotFoundError:
        return "0+unknown"
