"""What the commands share: their common options, standard error, and exit statuses."""

import functools
import importlib
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tachy_engines.errors import TachyError
from tachy_engines.options import EngineOptions

SOME_INPUT_FAILED = 1
WRONG_USAGE = 2
INTERRUPTED = 130
READER_LEFT = 141

log = logging.getLogger("tachy")


def setting(name: str, help: str, *, panel: str | None = None, **more: Any) -> Any:
    """The option `--some-name`, which is also the variable `TACHY_SOME_NAME`."""
    variable = "TACHY_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=help, rich_help_panel=panel, **more)


def _engine(name: str, help: str, **more: Any) -> Any:
    return setting(name, help, panel="Model and device", **more)


Model = Annotated[str, _engine("model", "starter, a hub id, a .nemo file or a folder.")]
Device = Annotated[str, _engine("device", "auto, cpu, cuda, cuda:1, cuda:0,1 or cuda:all.")]
Precision = Annotated[
    str | None, _engine("precision", "By default fp16 on a GPU. The CPU runs fp32.", metavar="fp16|fp32")
]
MaxClipSeconds = Annotated[float, _engine("max-clip-seconds", "Longer audio is cut into pieces.")]
BatchSeconds = Annotated[
    float | None, _engine("batch-seconds", "Audio in one batch. By default sized to the device.")
]
MemoryGb = Annotated[float | None, _engine("memory-gb", "A budget for GPU memory. By default what is free.")]
Threads = Annotated[int | None, _engine("threads", "CPU threads for one replica. By default one a core.")]
ChunkMs = Annotated[int | None, _engine("chunk-ms", "Which of a streaming model's chunk sizes to use.")]

DEFAULT_DEVICE = "auto"
DEFAULT_MAX_CLIP_SECONDS = EngineOptions.max_clip_seconds


def register(app: typer.Typer, name: str) -> None:
    """Add the function `name` of the module `tachy.cli.<name>` as a command.

    A `TachyError` or `OSError` that leaves the command becomes one line and exit status 2.
    """
    command: Callable[..., None] = getattr(importlib.import_module(f"tachy.cli.{name}"), name)

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        log_to_stderr()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # For a terminal that is not UTF-8.
        try:
            command(*args, **kwargs)
        except BrokenPipeError:
            # As with `| head`. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(READER_LEFT) from None
        except (TachyError, OSError) as error:
            log.error("%s", error)
            raise typer.Exit(WRONG_USAGE) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None

    app.command(name)(run)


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
    if not any(isinstance(handler, _StderrHandler) for handler in log.handlers):
        log.addHandler(_StderrHandler())
    log.setLevel(logging.INFO)
