"""What the commands share: their common options, and exit statuses."""

import functools
import importlib
import inspect
import io
import logging
import os
import sys
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Annotated, Any, get_args

import typer

from tachy.system.faults import machine_fault
from tachy.system.logs import log_to_stderr
from tachy_engines.checkpoints import DEFAULT_MODEL
from tachy_engines.errors import TachyError
from tachy_engines.options import EngineOptions, ModelChoice, Precision

SOME_INPUT_FAILED = 1
WRONG_USAGE = 2
INTERRUPTED = 130
READER_LEFT = 141

log = logging.getLogger("tachy")

Command = Callable[..., None]


def setting(name: str, help: str, *, panel: str | None = None, **more: Any) -> Any:
    """The option `--some-name`, which is also the variable `TACHY_SOME_NAME`."""
    variable = "TACHY_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=help, rich_help_panel=panel, **more)


def option_group(
    name: str, build: Callable[..., object], flags: list[inspect.Parameter], without: Collection[str]
) -> Callable[[Command], Command]:
    """Put `flags` in the place of a command's parameter `name`, which gets what `build` makes of them."""
    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags if flag.name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            value = build(**{flag.name: given.pop(flag.name) for flag in flags})
            command(**given, **{name: value})

        own = list(inspect.signature(command).parameters.values())
        parameters = [new for old in own for new in (flags if old.name == name else [old])]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def model_flags(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """The model, the device and each field of `EngineOptions`, which the command takes as `choice`."""

    def flag(name: str, default: object, value_type: Any, help: str) -> inspect.Parameter:
        metavar = None
        if name == "precision":  # As text, so that `EngineOptions` words the refusal.
            value_type, metavar = str | None, "|".join(get_args(Precision))
        option = setting(name.replace("_", "-"), help, panel="Model and device", metavar=metavar)
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, default=default, annotation=Annotated[value_type, option])

    def choice(model: str, device: str, **engine: Any) -> ModelChoice:
        return ModelChoice(model, device, EngineOptions(**engine))

    flags = [
        flag("model", DEFAULT_MODEL, str, "starter, a hub id, a .nemo file or a folder."),
        flag("device", "auto", str, "auto, cpu, cuda, cuda:1, cuda:0,1 or cuda:all."),
        *(flag(field.name, field.default, *get_args(field.type)) for field in fields(EngineOptions)),
    ]
    return option_group("choice", choice, flags, without)


def register(app: typer.Typer, name: str) -> None:
    """Add `name` of the module `tachy.cli.<name>`: a function, or a group of commands."""
    command = getattr(importlib.import_module(f"tachy.cli.{name}"), name)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(with_exit_statuses(command))


def with_exit_statuses(command: Command) -> Command:
    """A `TachyError`, an `OSError` or a fault of the machine becomes one line and exit status 2."""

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
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except Exception as error:
            fault = machine_fault(error)
            if not (fault or isinstance(error, TachyError | OSError)):
                raise
            place = getattr(error, "filename", None)
            log.error("%s", f"{place}: {fault}" if fault and place else fault or error)
            raise typer.Exit(WRONG_USAGE) from None

    return run
