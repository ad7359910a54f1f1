"""`tachy build`: make a model's TensorRT plans ahead of their first use."""

from pathlib import Path
from typing import Annotated

import typer

from tachy.cli import options
from tachy.cli.options import log
from tachy_engines.errors import DeviceError, OptionError
from tachy_engines.options import ModelChoice


@options.model_flags(without=["threads"])
def build(
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A model folder to write, for --model. By default only the cache is filled."
        ),
    ] = None,
    choice: ModelChoice,
) -> None:
    """Build the encoder, decoder and joint engines for this GPU, and check them."""
    from tachy_engines.checkpoints import load_checkpoint
    from tachy_engines.devices import open_backend, resolve_devices

    if choice.engine.precision == "int8":
        raise OptionError("int8 is for the CPU, and needs no build: it is made from the model on first use.")
    name = resolve_devices(choice.device)[0]
    if name == "cpu":
        raise DeviceError(
            "Engines are built on the NVIDIA GPU that will run them, and there is none in use. "
            "The CPU needs no build. `tachy doctor` says what a GPU needs."
        )
    checkpoint = load_checkpoint(choice.model)
    if output is None:
        open_backend(checkpoint, name, choice.engine).close()
        log.info("The engines of %s are in the cache.", checkpoint.name)
        return
    from tachy_engines.build import build_folder

    build_folder(checkpoint, int(name.removeprefix("cuda:")), choice.engine, output.expanduser())
    log.info("Built. Use it with --model %s", output)
