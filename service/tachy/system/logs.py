"""tachy's log on standard error, for the command and a server's worker processes."""

import logging
import sys
from contextlib import suppress


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each line, so that lines appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        lines = [record.getMessage()]
        if record.exc_info:
            lines += logging.Formatter().formatException(record.exc_info).split("\n")
        if not sys.stderr:  # It was closed.
            return
        with suppress(OSError):  # A log on a full disk must not stop the work.
            sys.stderr.write(prefix + "\n".join(map(_printable, lines)) + "\n")
            sys.stderr.flush()


def _printable(text: str) -> str:
    """File names are users' text: keep their control characters, line breaks too, from the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def log_to_stderr() -> None:
    log = logging.getLogger("tachy")
    if not any(isinstance(handler, _StderrHandler) for handler in log.handlers):
        log.addHandler(_StderrHandler())
    log.setLevel(logging.INFO)
