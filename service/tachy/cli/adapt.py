"""`tachy adapt`."""

import importlib.util
import json
import math
import os
from pathlib import Path
from typing import Annotated

import typer

from tachy.batch.writing import StandardOutput, home_expanded, takes_new_files
from tachy.cli import options, recognition
from tachy.cli.options import log, setting
from tachy_engines.errors import OptionError
from tachy_engines.options import ModelChoice


@options.model_flags(without=["max_streams"])
def adapt(
    *,
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A NeMo manifest of clips and their text.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The model folder to write.")],
    steps: Annotated[
        int | None, setting("steps", "By default about 20 passes over the clips.", min=1)
    ] = None,
    learning_rate: Annotated[float | None, setting("learning-rate", "At its peak. By default 0.001.")] = None,
    strength: Annotated[
        float | None,
        setting("strength", "The share of the change to keep. Lower forgets less. By default 0.5."),
    ] = None,
    language: recognition.Language = None,
    choice: ModelChoice,
) -> None:
    """Teach a model your vocabulary and voices, from your own transcribed clips."""
    from tachy_engines.checkpoints import load_checkpoint
    from tachy_engines.devices import resolve_one_device
    from tachy_engines.lattice.problem import TRAIN_INSTALL_HINT

    if learning_rate is not None and not 0 < learning_rate < math.inf:
        raise OptionError(f"--learning-rate is {learning_rate:g}. Use a positive number, or leave it out.")
    if strength is not None and not 0 < strength <= 1:
        raise OptionError(f"--strength is {strength:g}. Use more than 0 and at most 1, or leave it out.")
    if missing := [name for name in ("torch", "numba") if importlib.util.find_spec(name) is None]:
        raise OptionError(f"Adapting needs {' and '.join(missing)}. {TRAIN_INSTALL_HINT}")
    if not manifest.exists():
        raise OptionError(f"There is no {manifest}. Check the path.")
    output = home_expanded(output)
    if output == Path("starter") or str(output).startswith("~"):  # Names that would be read as another place.
        output = output.absolute()
    _check_output(output)
    device = resolve_one_device(choice.device, choice.engine.precision)
    checkpoint = load_checkpoint(choice.model)
    # In a folder with a .nemo file, the new model would be loaded in that one's place.
    source = checkpoint.folder or home_expanded(choice.model)
    if output.exists() and source.exists() and output.samefile(source):
        raise OptionError(
            f"{output} holds the model being adapted, which would be lost. Choose another --output."
        )

    from tachy.adaptation.adapt import adapt_model

    log.info("Using %s on %s.", checkpoint.name, device)
    outcome = adapt_model(
        checkpoint,
        manifest,
        output,
        device,
        choice.engine,
        steps=steps,
        learning_rate=learning_rate,
        strength=strength,
        language=language,
    )
    log.info("Use it with --model %s", outcome.output)
    StandardOutput().write(f"{json.dumps(outcome._asdict())}\n".encode())
    if outcome.stopped:
        raise typer.Exit(options.INTERRUPTED)
    if outcome.skipped:
        raise typer.Exit(options.SOME_INPUT_FAILED)


def _check_output(output: Path) -> None:
    """Now, rather than after the training."""
    nearest = next(path for path in (output, *output.absolute().parents) if os.path.lexists(path))
    if not takes_new_files(nearest):
        raise OptionError(f"Cannot write a model to {output}. Choose a folder that you may write to.")
    if (output / "config.json").exists():
        raise OptionError(f"{output} holds a model of another format. Choose another --output.")
