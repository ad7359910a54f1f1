"""What `transcribe` and `eval` share: their options, and the way from those to results."""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tachy.cli.options import Command, log, option_group, setting
from tachy_engines.errors import OptionError
from tachy_engines.options import ModelChoice

if TYPE_CHECKING:
    from tachy.batch.runner import Transcriber
    from tachy.pipeline.request import RequestOptions
    from tachy.recognizer import Recognizer

    Opener = Callable[[], AbstractContextManager[tuple[Transcriber, str]]]


Language = Annotated[str | None, setting("language", "A code such as de or en-US. Detected if left out.")]
Track = Annotated[
    int | None,
    setting("track", "An audio track, from 0. By default that of --language, or the file's default."),
]


def request_flags(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """The parameters of `_read_request`, which the command takes as `request`."""
    flags = list(inspect.signature(_read_request).parameters.values())
    return option_group("request", _read_request, flags, without)


def _read_request(
    boost: Annotated[
        list[str] | None,
        typer.Option("--boost", metavar="PHRASE", help="A name or term to favour. Repeatable."),
    ] = None,
    boost_file: Annotated[
        list[Path] | None, setting("boost-file", "A file of such phrases, one a line.")
    ] = None,
    language: Language = None,
    track: Track = None,
    channels: Annotated[
        Literal["mix", "separate"], setting("channels", "Mix the channels, or transcribe each on its own.")
    ] = "mix",
    speakers: Annotated[
        str | None, setting("speakers", "Say who spoke each word: auto, or the number of speakers.")
    ] = None,
    numbers: Annotated[
        Literal["digits"] | None, setting("numbers", "Write numbers in figures.", panel="Word filters")
    ] = None,
    replace: Annotated[
        list[str] | None,
        typer.Option(
            "--replace",
            metavar="FROM=TO",
            help="Replace a word or phrase. Repeatable.",
            rich_help_panel="Word filters",
        ),
    ] = None,
    redact: Annotated[
        Literal["numbers"] | None,
        setting("redact", "Hide every run of three or more digits.", panel="Word filters"),
    ] = None,
    max_audio_seconds: Annotated[
        float | None, setting("max-audio-seconds", "Refuse a longer recording.", panel="Limits")
    ] = None,
    max_file_mb: Annotated[
        float | None, setting("max-file-mb", "Refuse a larger file.", panel="Limits")
    ] = None,
) -> "RequestOptions":
    from tachy.audio import AudioLimits
    from tachy.batch.phrases import read_phrases
    from tachy.filters.replacement import parse_replacements
    from tachy.pipeline.request import RequestOptions, parse_speakers

    for name, value in (("--max-audio-seconds", max_audio_seconds), ("--max-file-mb", max_file_mb)):
        if value is not None and not 0 < value < float("inf"):
            raise OptionError(f"{name} is {value:g}. Use a positive number, or leave it out.")
    phrases = list(boost or ())
    for path in boost_file or ():
        if not (listed := read_phrases(path)):
            log.warning("%s holds no phrases.", path)
        phrases += listed
    limits = AudioLimits(max_audio_seconds, max(1, round(max_file_mb * 1e6)) if max_file_mb else None)
    return RequestOptions(
        boost=phrases,
        language=language or None,
        track=track,
        channels=channels,
        limits=limits,
        numbers=numbers,
        replace=parse_replacements(replace or ()),
        redact=redact,
        speakers=parse_speakers(speakers),
    )


def open_recognizer(choice: ModelChoice, warm: bool = True) -> "Recognizer":
    from tachy.recognizer import load

    recognizer = load(choice.model, choice.device, _warm=warm, **asdict(choice.engine))
    log.info("Using %s on %s.", recognizer.checkpoint.name, ", ".join(recognizer.scheduler.devices))
    return recognizer


@contextmanager
def open_transcriber(
    choice: ModelChoice, request: "RequestOptions", live: bool, ray: str | None = None, timed: bool = False
) -> Iterator[tuple["Transcriber", str]]:
    """A source of results for the batch runner, and its devices: here, or on the Ray cluster at `ray`."""
    from tachy.batch.transcribers import live_streams, whole_files

    if ray is None:
        with open_recognizer(choice, live or timed) as recognizer:
            devices = ", ".join(recognizer.scheduler.devices)
            yield partial(live_streams if live else whole_files, recognizer, request), devices
        return
    try:
        from tachy.cluster.batch import open_cluster
    except ImportError as error:
        raise OptionError(
            f"--ray needs Ray ({error}). In tachy's folder run `pip install '.[ray]'`."
        ) from None
    with open_cluster(ray, choice, request) as opened:
        yield opened
