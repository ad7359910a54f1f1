"""`tachy transcribe`."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tachy.cli import options, recognition
from tachy.cli.options import log, setting
from tachy_engines.errors import OptionError
from tachy_engines.options import ModelChoice

if TYPE_CHECKING:
    from tachy.audio import LiveDecoder
    from tachy.audio.conform import Samples
    from tachy.batch.inputs import Item
    from tachy.batch.output import Output
    from tachy.batch.piped import PipedStream
    from tachy.batch.runner import Transcriber
    from tachy.pipeline.request import RequestOptions

OutputFormat = Literal["text", "jsonl", "srt", "vtt"]


def _live(flag: str, help: str) -> Any:
    return typer.Option(flag, help=help, rich_help_panel="Live")


@options.model_flags()
@recognition.request_flags()
def transcribe(
    *,
    context: typer.Context,
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="Audio or video files, folders, NeMo manifests, or - for a pipe."
        ),
    ],
    format: Annotated[
        OutputFormat | None, setting("format", "By default what --output's name implies, or text.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PATH", help="A file or a folder. Run again to resume."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the output, not resume it.")
    ] = False,
    request: "RequestOptions",
    live: Annotated[bool, _live("--live", "Use a live stream, and print words as they are heard.")] = False,
    encoding: Annotated[
        str | None, _live("--encoding", "For raw samples on a pipe: s16, s24, s32, u8, f32, mulaw or alaw.")
    ] = None,
    sample_rate: Annotated[int | None, _live("--sample-rate", "Of raw samples. By default 16000.")] = None,
    choice: ModelChoice,
    ray: Annotated[
        str | None,
        setting("ray", "Run on a Ray cluster: auto, local or HOST:PORT.", panel="Model and device"),
    ] = None,
) -> None:
    """Transcribe recordings of any format and length."""
    from tachy.batch.follow import file_blocks, piped_blocks
    from tachy.batch.inputs import STDIN, list_inputs, piped_recording, stdin_is_piped
    from tachy.batch.output import format_of, open_output
    from tachy.batch.piped import PipedStream
    from tachy.text.language_detection import load_ahead
    from tachy_engines.checkpoints import DEFAULT_MODEL

    chosen = format or format_of(output)
    as_spoken = live and output in (None, "-") and chosen in ("text", "jsonl")
    piped = live and paths == [STDIN] and stdin_is_piped()
    if live and request.channels == "separate":
        raise OptionError("A live stream has one channel. Leave out --live or --channels separate.")
    if live and ray is not None:
        raise OptionError("A run on Ray takes whole files. Leave out --live or --ray.")
    if overwrite and not output:
        raise OptionError("--overwrite has nothing to replace. Give --output too.")
    if (encoding and not piped) or (sample_rate is not None and not encoding):
        raise OptionError("Raw samples need --encoding and `--live -`, with the samples piped in.")

    items = piped_recording() if piped and (as_spoken or encoding) else list_inputs(paths)
    if piped and as_spoken:
        blocks = piped_blocks(_decoder(encoding, sample_rate, request), request.limits, STDIN)
        succeeded = _follow(choice, request, blocks, STDIN, chosen == "jsonl")
    elif as_spoken and chosen == "text" and len(items) == 1 and (source := items[0].source) is not None:
        name = items[0].described
        succeeded = _follow(choice, request, file_blocks(source, request, name), name, False)
    else:
        opener, pipe = partial(recognition.open_transcriber, choice, request, live, ray), None
        if piped and len(items) == 1 and not items[0].place:  # A manifest's line has a place.
            pipe = PipedStream(_decoder(encoding, sample_rate, request), peeked=not encoding)
            opener = partial(_open_piped, choice, request, pipe)
        settings = _settings(choice.model, request, live)
        given = [*paths, *map(str, context.params["boost_file"] or ())]
        with closing(open_output(output, items, chosen, settings, overwrite, given)) as results:
            detects = chosen == "jsonl" and not request.language and choice.model == DEFAULT_MODEL
            if detects and results.pending:  # No other model's languages are known before it is loaded.
                load_ahead()
            succeeded = _run(items, results, opener)
        if pipe and pipe.interrupted:
            raise KeyboardInterrupt
    if not succeeded:
        raise typer.Exit(options.SOME_INPUT_FAILED)


def _run(items: Sequence["Item"], output: "Output", open_transcriber: "recognition.Opener") -> bool:
    from tachy.batch.progress import speed
    from tachy.batch.runner import no_results, run_batch
    from tachy_engines.progress import clock

    pending = output.pending
    if done := len(items) - len(pending):
        log.info("Resuming: %s of %s are done already.", f"{done:,}", f"{len(items):,}")
    if any(not item.problem for item in pending):
        with open_transcriber() as (transcriber, _):
            summary = run_batch(pending, transcriber, output.write)
    else:
        summary = run_batch(pending, no_results, output.write)
    output.finish()
    if len(pending) > 1:
        log.info(
            "%s done, %s failed: %s of audio in %.1f s, %s.",
            f"{summary.done:,}",
            f"{summary.failed:,}",
            clock(summary.audio_seconds),
            summary.wall_seconds,
            speed(summary.audio_seconds, summary.wall_seconds),
        )
    return not summary.failed


@contextmanager
def _open_piped(
    choice: ModelChoice, request: "RequestOptions", pipe: "PipedStream"
) -> Iterator[tuple["Transcriber", str]]:
    with recognition.open_recognizer(choice) as recognizer:
        yield partial(pipe.results, recognizer, request), ", ".join(recognizer.scheduler.devices)


def _follow(
    choice: ModelChoice, request: "RequestOptions", blocks: "Iterator[Samples]", name: str, as_json: bool
) -> bool:
    from tachy.batch.follow import follow
    from tachy.batch.transcribers import check_request

    with recognition.open_recognizer(choice) as recognizer:
        check_request(recognizer, request)
        with recognizer.stream(options=request, interim=not (as_json or request.speakers)) as stream:
            return follow(stream, blocks, name, as_json)


def _decoder(encoding: str | None, sample_rate: int | None, request: "RequestOptions") -> "LiveDecoder":
    from tachy.audio import SAMPLE_RATE, ContainerDecoder, PcmDecoder
    from tachy.pipeline.request import track_choice

    if encoding is None:
        return ContainerDecoder(track_choice(request.track, request.language))
    if request.track:
        raise OptionError("Raw samples have only one track. Leave out --track.")
    return PcmDecoder(encoding, SAMPLE_RATE if sample_rate is None else sample_rate)


def _settings(model: str, request: "RequestOptions", live: bool) -> dict[str, str]:
    """What a resumed run must keep. The device may change, as when a machine is taken away."""
    always = {
        "--model": str(Path(model).resolve()) if model != "starter" and Path(model).exists() else model,
        "--language": request.language or "",
        "--channels": request.channels,
        "--boost": _digest("\n".join(request.boost)),
        "--live": str(live),
    }
    # Any other option is recorded where it is used, so that records from before it existed still match.
    return always | {
        "--" + field.name.replace("_", "-"): _digest(repr(value))
        for field in fields(request)
        if field.name not in ("language", "channels", "boost", "limits")
        and (value := getattr(request, field.name)) != field.default
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
