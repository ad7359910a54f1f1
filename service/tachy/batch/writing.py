"""Where outputs go, and writes that fail by naming their target: the system's own error names no file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tachy_engines.errors import OptionError


def home_expanded(name: str | Path) -> Path:
    """`Path.expanduser` raises on a name such as ~draft.txt."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def takes_new_files(folder: Path) -> bool:
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@contextmanager
def writing(target: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        in_the_way = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "its path has a file where a folder must be" if in_the_way else error.strerror
        raise OptionError(f"{target} cannot be written: {cause}. Mend that, or write elsewhere.") from None


@contextmanager
def replacing(target: Path, partial: Path) -> Iterator[None]:
    """The block writes `partial`, which then becomes `target` in one step."""
    try:
        yield
        partial.replace(target)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


class StandardOutput:
    def __init__(self) -> None:
        if sys.stdout is None:
            raise OptionError("Standard output is closed. Send it to a file or a pipe.")
        self._stream = sys.stdout  # A run on Ray points `sys.stdout` elsewhere.

    def write(self, data: bytes) -> None:
        with writing("Standard output"):
            try:
                self._stream.buffer.write(data)
                self._stream.buffer.flush()
            except OSError:
                # Python would try the same bytes again at exit, and change the status to 120.
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
                raise
