"""The file that describes a tachy model folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tachy_engines.errors import ModelError

DESCRIPTION = "tachy-model.json"
VERSION = 2
"""Version 2 adds a `file` to the base. Folders with no such base are still written as version 1."""


def described_files(folder: Path) -> list[str]:
    """The weights, and then any tokenizer."""
    with read_description(folder) as description:
        return [Path(description[key]).name for key in ("weights", "tokenizer") if description[key]]


@contextmanager
def read_description(folder: Path) -> Iterator[dict[str, Any]]:
    """Also turns a failure to make sense of it into an error that says so."""
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["version"] > VERSION:
            raise ModelError(
                f"It has format version {description['version']}, and this tachy reads up to {VERSION}. "
                "Upgrade tachy."
            )
        yield description
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"Its {DESCRIPTION} is damaged ({error!r}). Write or copy the folder again."
        ) from error
