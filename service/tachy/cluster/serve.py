"""The server's app as a Ray Serve application. A Serve config names `tachy.cluster.serve:build`."""

import asyncio
import logging
from dataclasses import fields
from typing import Any

import ray
from pydantic import ValidationError, create_model
from pydantic_settings import BaseSettings, SettingsConfigDict
from ray import serve
from starlette.types import ASGIApp

from tachy.api.app import create_app
from tachy.api.service import Service
from tachy.api.settings import ServerSettings, read_settings
from tachy.cluster.placement import Placement
from tachy.cluster.proxied import Proxied
from tachy.server.single import tune_interpreter
from tachy_engines.checkpoints import DEFAULT_MODEL
from tachy_engines.errors import OptionError
from tachy_engines.options import EngineOptions

log = logging.getLogger("tachy")

SERVER_NAMES = set(ServerSettings.model_fields) - {"host", "port", "max_connections", "finish_seconds"}
"""Connections, and the end of a replica, are Serve's."""
SPARE_REQUESTS = 16
"""Beyond a replica's own limits, so that a full one still answers /health, and refuses with its own 429."""
FINISH_SECONDS = 120
"""For uploads and last words, after streams have had their time to end."""
WATCH_SECONDS = 0.5


class _ModelAndDevice(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TACHY_")

    model: str = DEFAULT_MODEL
    device: str = "auto"


_ENGINE_FIELDS: dict[str, Any] = {field.name: (field.type, field.default) for field in fields(EngineOptions)}
ModelSettings = create_model("ModelSettings", __base__=_ModelAndDevice, **_ENGINE_FIELDS)


def build(args: dict[str, Any]) -> serve.Application:
    """`args` are the options of `tachy serve`, but for the address, which is Serve's."""
    model, settings = read_args(args)
    engine = EngineOptions(**model.model_dump(include=set(_ENGINE_FIELDS)))
    placement = Placement.of(model.model, model.device, engine)
    deployment = serve.deployment(
        serve.ingress()(Ingress),
        name="tachy",
        ray_actor_options=placement.resources,
        # Serve's default of 5 would starve the batcher. An open socket counts as one.
        max_ongoing_requests=settings.max_requests + engine.max_streams + SPARE_REQUESTS,
        max_queued_requests=settings.max_requests,
        graceful_shutdown_timeout_s=settings.drain_seconds + FINISH_SECONDS,
        health_check_period_s=1,
    )
    return deployment.bind(placement, settings.model_dump(exclude_unset=True))


def read_args(args: dict[str, Any]) -> tuple[_ModelAndDevice, ServerSettings]:
    given = {name.replace("-", "_"): value for name, value in args.items()}
    known = SERVER_NAMES | set(ModelSettings.model_fields)
    if unknown := sorted(given.keys() - known):
        raise OptionError(
            f"Unknown args: {', '.join(unknown)}. Use {', '.join(sorted(known))}. "
            "The host and the port go in http_options."
        )
    if given.get("api_key", "") is None:
        raise OptionError("api_key is empty. Give a key, or leave it out.")
    try:
        model = ModelSettings(**{k: v for k, v in given.items() if k not in SERVER_NAMES and v is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise OptionError(f"Bad {fault['loc'][0]} in args: {fault['msg']}.") from None
    # Serve has the port, and Kubernetes may fill TACHY_PORT with a URL.
    return model, read_settings(port=0, **{k: v for k, v in given.items() if k in SERVER_NAMES})


class Ingress:
    """One replica of the deployment. It gets no traffic until its model is warm."""

    def __init__(self, placement: Placement, given: dict[str, Any]) -> None:
        self._placement = placement
        # Read again, as a key may be set on this node alone.
        self._settings = read_settings(**given)

    async def __serve_build_asgi_app__(self) -> ASGIApp:
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False
        recognizer = await asyncio.to_thread(self._placement.open)
        app = create_app(self._settings, lambda: recognizer)
        self.service: Service = app.state.service
        self._watching = asyncio.create_task(self._end_streams_when_retired())
        tune_interpreter()
        log.info("Using %s on %s.", recognizer.checkpoint.name, ", ".join(recognizer.scheduler.devices))
        return Proxied(app, self._settings.max_upload_bytes)

    async def check_health(self) -> None:
        await self.service.settled.wait()
        if self.service.failure is not None:
            raise RuntimeError(str(self.service.failure))

    async def _end_streams_when_retired(self) -> None:
        """Serve waits for a retired replica's sockets and then kills it, which would lose their last words.

        Unlike `Service.drain`, this refuses nothing: a proxy may still send what it had already routed.
        """
        try:
            while not _is_retired():
                await asyncio.sleep(WATCH_SECONDS)
        except (AttributeError, KeyError):
            log.warning("With Ray %s, streams that outlast an update lose their last words.", ray.__version__)
            return
        await asyncio.sleep(self._settings.drain_seconds)
        while True:
            for wind_up in list(self.service.sessions):
                wind_up()
            await asyncio.sleep(WATCH_SECONDS)


def _is_retired() -> bool:
    """Serve has no public way to tell a replica that it is draining."""
    worker = ray.get_runtime_context().worker
    return worker.actors[worker.actor_id]._replica_impl._shutting_down
