"""tachy's log on standard error, for the command and a server's worker processes."""

import logging
import sys


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each line, so that lines appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # File names are users' text: keep their control characters from the terminal.
        text = "".join(
            char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in self.format(record)
        )
        if sys.stderr:  # When it is closed, `print` would put the line among the results.
            print(prefix + text, file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    log = logging.getLogger("tachy")
    if not any(isinstance(handler, _StderrHandler) for handler in log.handlers):
        log.addHandler(_StderrHandler())
    log.setLevel(logging.INFO)
