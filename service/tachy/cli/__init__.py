"""The `tachy` command. Each subcommand is one module, which imports heavy things only when it runs."""

from typing import Annotated

import typer

from tachy.cli.options import register
from tachy.version import version

app = typer.Typer(
    name="tachy",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tachy {version()}")
        raise typer.Exit


@app.callback()
def _tachy(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Speech to text with transducer models, on TensorRT or ONNX Runtime."""


for name in ("serve", "transcribe", "eval", "align", "adapt", "build", "cache", "doctor"):
    register(app, name)


def main() -> None:
    app(prog_name="tachy")
