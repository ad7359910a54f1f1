"""`tachy eval`."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tachy.cli import options, recognition
from tachy.cli.options import log, setting
from tachy_engines.errors import OptionError
from tachy_engines.options import ModelChoice

if TYPE_CHECKING:
    from tachy.batch.formats import Outcome
    from tachy.batch.inputs import Item
    from tachy.pipeline.request import RequestOptions


@options.model_flags()
@recognition.request_flags(without=["channels"])
def eval(
    *,
    manifest: Annotated[
        str, typer.Argument(help='A NeMo manifest with a "text" on each line, or - for a pipe.')
    ],
    live: Annotated[bool, typer.Option("--live", help="Put each recording through a live stream.")] = False,
    normalizer: Annotated[
        Literal["auto", "english", "basic", "none"],
        setting("normalizer", "Whisper's text normalisers. auto goes by the language."),
    ] = "auto",
    one_pass: Annotated[
        bool, setting("one-pass", "Score what the model writes at first, without second hearings.")
    ] = False,
    request: "RequestOptions",
    choice: ModelChoice,
) -> None:
    """Measure the word error rate and the speed on recordings with known text."""
    from tachy.batch.manifest import common_language
    from tachy.batch.runner import run_batch
    from tachy.batch.writing import StandardOutput
    from tachy.text.wer import choose_normalizer, count_errors

    if one_pass and live:
        raise OptionError("--one-pass is for whole recordings. Leave out either it or --live.")
    items, output = _items_with_text(manifest), StandardOutput()
    pairs: list[tuple[str, str]] = []

    def collect(item: "Item", outcome: "Outcome") -> None:
        if item.entry and not isinstance(outcome, str):
            pairs.append((item.entry.text or "", outcome.text))

    request = replace(request, second_hearings=not one_pass)
    with recognition.open_transcriber(choice, request, live, timed=True) as (transcriber, devices):
        summary = run_batch(items, transcriber, collect)
    if summary.failed:
        log.warning("%d of %d lines failed, and are not in the score.", summary.failed, len(items))
    language = request.language or common_language(item.entry for item in items if item.entry)
    if normalizer == "auto":
        normalizer = choose_normalizer((reference for reference, _ in pairs), language)
    errors = count_errors(pairs, normalizer)
    report = {
        "wer": errors.wer if pairs else None,
        **errors._asdict(),
        "utterances": summary.done,
        "failed": summary.failed,
        "audio_seconds": round(summary.audio_seconds, 3),
        "wall_seconds": round(summary.wall_seconds, 4),
        "rtfx": round(summary.audio_seconds / summary.wall_seconds, 2),
        "normalizer": normalizer,
        "model": choice.model,
        "device": devices,
        "live": live,
        "one_pass": one_pass,
        "speakers": request.speakers,
    }
    output.write(json.dumps(report).encode() + b"\n")
    if summary.failed:
        raise typer.Exit(options.SOME_INPUT_FAILED)


def _items_with_text(manifest: str) -> list["Item"]:
    from tachy.batch.inputs import list_manifest

    problem = '"text" is missing. Add the words that are said.'
    items = [
        replace(item, problem=problem) if item.entry and item.entry.text is None else item
        for item in list_manifest(manifest)
    ]
    if all(item.problem for item in items):
        raise OptionError(f"No line can be scored. {items[0].place}: {items[0].problem}")
    return items
