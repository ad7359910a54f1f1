"""`tachy align`."""

import os
import shutil
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tachy.batch.writing import StandardOutput, home_expanded, replacing, takes_new_files, writing
from tachy.cli import options, recognition
from tachy.cli.options import log, setting
from tachy.cli.transcribe import OutputFormat
from tachy_engines.errors import OptionError
from tachy_engines.options import ModelChoice

if TYPE_CHECKING:
    from tachy.text.transcript import Transcript


@options.model_flags(without=["max_streams"])
def align(
    *,
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", help="An audio or video file.")],
    text_file: Annotated[Path, typer.Argument(metavar="TEXT_FILE", help="Its transcript, as plain text.")],
    format: Annotated[
        OutputFormat | None,
        setting("format", "By default what --output's name implies, or text: a word a line."),
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Write here.")] = None,
    language: recognition.Language = None,
    track: recognition.Track = None,
    choice: ModelChoice,
) -> None:
    """Time each word of a transcript that you already have."""
    from tachy.audio import AudioError
    from tachy.batch.formats import render
    from tachy.batch.inputs import Item
    from tachy.batch.output import format_of
    from tachy.batch.textfile import read_text

    chosen = format or format_of(output)
    target = _checked_output(output, audio, text_file) if output and output != "-" else StandardOutput()
    try:
        transcript = _align(audio, read_text(text_file), language, track, choice)
    except AudioError as error:
        log.error("%s: %s", audio, error)
        if chosen == "jsonl" and isinstance(target, StandardOutput):
            target.write(render(Item(str(audio), None), str(error), chosen))
        raise typer.Exit(options.SOME_INPUT_FAILED) from None
    for warning in transcript.warnings:
        log.warning("%s", warning)
    result = _table(transcript) if chosen == "text" else render(Item(str(audio), None), transcript, chosen)
    if isinstance(target, StandardOutput):
        target.write(result)
    else:
        with writing(target):
            _write_whole(target, result)


def _write_whole(output: Path, result: bytes) -> None:
    """A file keeps what it had until all is on the disk. A link to it stays a link."""
    if _is_stream(output):
        output.write_bytes(result)
        return
    file = output.resolve()
    partial = file.with_name(f".{uuid.uuid4().hex}.partial")
    with replacing(file, partial), partial.open("xb") as new:
        if file.exists():
            shutil.copymode(file, partial)
        new.write(result)
        new.flush()
        os.fsync(new.fileno())


def _is_stream(output: Path) -> bool:
    """A pipe or a device. /dev/stdout is one even where it leads to a file."""
    return output.exists() and (not output.is_file() or output.parent in (Path("/dev"), Path("/dev/fd")))


def _checked_output(name: str, *inputs: Path) -> Path:
    """Now, rather than after the whole recording is heard."""
    output = home_expanded(name)
    if name.endswith(os.sep) or not _is_writable(output):
        raise OptionError(
            f"Cannot write {name}. Name a file in a folder that exists, and that you may write to."
        )
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise OptionError(f"{output} is one of the inputs. Choose another --output.")
    return output


def _is_writable(file: Path) -> bool:
    if file.exists() and (file.is_dir() or not os.access(file, os.W_OK)):
        return False  # Opening a pipe to try it would end its reader.
    return _is_stream(file) or takes_new_files(file.resolve().parent)


def _align(
    audio: Path, text: str, language: str | None, track: int | None, choice: ModelChoice
) -> "Transcript":
    from tachy.alignment.aligner import Alignment
    from tachy.audio import open_audio
    from tachy.pipeline.request import track_choice
    from tachy_engines.checkpoints import load_checkpoint
    from tachy_engines.devices import resolve_one_device
    from tachy_engines.encoder import open_encoder
    from tachy_engines.lattice.head import Head
    from tachy_engines.progress import progress

    device, chosen_track = (
        resolve_one_device(choice.device, choice.engine.precision),
        track_choice(track, language),
    )
    if audio.is_file() or not audio.exists():  # A pipe can be read only once.
        with open_audio(audio, track=chosen_track) as reader:
            next(iter(reader), None)
    checkpoint = load_checkpoint(choice.model)
    alignment = Alignment(checkpoint, text, language)
    log.info("Using %s on %s.", checkpoint.name, device)
    with open_encoder(checkpoint, device, choice.engine) as encoder, progress("Seconds heard") as report:
        return alignment.run(audio, encoder, Head(checkpoint, choice.engine), report, chosen_track)


def _table(transcript: "Transcript") -> bytes:
    lines = (
        f"{word.start:.3f}\t{word.end:.3f}\t{word.confidence:.3f}\t{word.word}\n" for word in transcript.words
    )
    return "".join(lines).encode()
