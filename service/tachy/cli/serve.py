"""`tachy serve`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import typer

from tachy.cli import options
from tachy.cli.options import log, setting
from tachy_engines.options import ModelChoice

DEVICE_FAILED = 1
CORES_A_WORKER, MOST_DEFAULT_WORKERS = 2, 8


def _limit(name: str, help: str, default: str) -> Any:
    return setting(name, help, panel="Limits", show_default=default)


def default_workers(device: str) -> int:
    """One process cannot feed a GPU, and the CPU's cores are better spent on the model."""
    from tachy.server.sockets import CAN_SHARE_A_PORT
    from tachy.system.threads import usable_cores

    if device == "cpu" or not CAN_SHARE_A_PORT:
        return 1
    return max(1, min(usable_cores() // CORES_A_WORKER, MOST_DEFAULT_WORKERS))


@options.model_flags()
def serve(
    *,
    context: typer.Context,
    host: Annotated[
        str | None, setting("host", "The address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, setting("port", "0 takes any free port.", show_default="8000")] = None,
    workers: Annotated[
        int | None,
        setting(
            "workers",
            "Processes that take requests, over one copy of the model.",
            min=1,
            max=64,
            show_default="1 on the CPU; on a GPU half of the cores, up to 8",
        ),
    ] = None,
    api_key: Annotated[str | None, setting("api-key", "Require this key of every client.")] = None,
    allow_origin: Annotated[
        list[str] | None,
        setting("allow-origin", "Let web pages from this origin in, or * for any. Repeatable."),
    ] = None,
    max_upload_mb: Annotated[float | None, _limit("max-upload-mb", "The largest upload.", "1024")] = None,
    max_audio_seconds: Annotated[
        float | None, _limit("max-audio-seconds", "The longest upload.", "21600")
    ] = None,
    max_queued_seconds: Annotated[
        float | None,
        _limit("max-queued-seconds", "Audio that may wait for the device.", "sized to the device"),
    ] = None,
    max_requests: Annotated[int | None, _limit("max-requests", "Uploads under way at once.", "1024")] = None,
    max_connections: Annotated[
        int | None,
        _limit("max-connections", "Open connections, idle ones too.", "the requests and streams, and 2048"),
    ] = None,
    min_upload_rate: Annotated[
        float | None, _limit("min-upload-rate", "The slowest upload, in bytes a second.", "500")
    ] = None,
    idle_seconds: Annotated[
        float | None, _limit("idle-seconds", "Drop a client this long silent.", "30")
    ] = None,
    drain_seconds: Annotated[
        float | None, _limit("drain-seconds", "How long live streams may go on after SIGTERM.", "5")
    ] = None,
    finish_seconds: Annotated[
        float | None, _limit("finish-seconds", "How long uploads may go on after that.", "20")
    ] = None,
    choice: ModelChoice,
) -> None:
    """Serve OpenAI's and Deepgram's transcription APIs, and a web page."""
    from tachy.api.settings import ServerSettings, read_settings
    from tachy.recognizer import load
    from tachy.server import single
    from tachy_engines.devices import resolve_devices

    given = {name: context.params[name] for name in ServerSettings.model_fields}
    settings = read_settings(**given | {"allow_origin": allow_origin or None})
    model, device, engine = choice
    if workers is None:
        first, *others = resolve_devices(device, engine.precision)
        device, workers = device if others else first, default_workers(first)
    open_recognizer = partial(load, model, device, **asdict(engine))
    if workers == 1:
        failure = single.serve(settings, open_recognizer)
    else:
        from tachy.server import supervisor

        failure = supervisor.serve(settings, open_recognizer, workers)
    if failure:
        log.error("Stopped, to be restarted: %s", failure)
        raise typer.Exit(DEVICE_FAILED)
