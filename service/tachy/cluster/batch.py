"""A source of results for the batch runner, from Ray Data."""

import logging
import os
import pickle
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError
from ray.exceptions import RayError

from tachy.audio import AudioError, AudioSource
from tachy.batch.runner import Heard, Results, Sources, Transcriber
from tachy.cluster.actor import BatchActor
from tachy.cluster.placement import Placement, checked_device
from tachy.cluster.shares import divide, path_of
from tachy.pipeline.request import RequestOptions
from tachy.text.transcript import Transcript
from tachy_engines.errors import OptionError, TachyError
from tachy_engines.options import ModelChoice

log = logging.getLogger("tachy")

SHARE_RETRIES = 3
"""By default Ray tries for ever, also with a file that kills every actor."""
ACTOR_RESTARTS = 20
SHARES_AT_ONCE = 2
"""In one actor, so that the next share fills the batches while the last one runs out."""
CONNECT_SECONDS = 10


@contextmanager
def open_cluster(
    address: str, choice: ModelChoice, request: RequestOptions
) -> Iterator[tuple[Transcriber, str]]:
    model, device, engine = choice
    checked_device(device)
    if model and model != "starter" and os.path.exists(model):  # noqa: PTH110
        model = str(Path(model).absolute())
    with ExitStack() as stack:
        if not sys.stdout.isatty():  # Ray prints its news of dead workers there, among the results.
            stack.enter_context(redirect_stdout(sys.stderr))
        _connect(address)
        stack.callback(ray.shutdown)
        placement = Placement.of(model, device, engine)
        room = placement.room()
        log.info("Using %s on %s through Ray. Replicas that fit now: %d.", model, placement.device, room)
        if not room:
            log.warning("No node has room for a replica. Waiting for the cluster to add one.")
        yield partial(_results, placement, request, max(1, room)), placement.device


def _connect(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address not in ("auto", "local"):
        if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise OptionError(f"--ray is {address!r}. Use auto, local or the head node's HOST:PORT.")
        try:  # Ray would go on trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        except (OSError, ValueError) as error:
            raise OptionError(f"No Ray cluster answers at {address} ({error}). Check --ray.") from None
    # Ray's core would warn on standard error, on every run, of how Ray Data starts its own actors.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RayError, RuntimeError, ValueError) as error:
        raise OptionError(
            f"Cannot join the Ray cluster ({error}). Run this on one of its nodes, with its version of Ray."
        ) from error
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def _results(
    placement: Placement, request: RequestOptions, replicas: int, sources: Sources, heard: Heard
) -> Results:
    shares = divide(sources, placement.device, replicas)
    rows = [{"number": number, "share": pickle.dumps(share)} for number, share in enumerate(shares)]
    answers = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        BatchActor,
        fn_constructor_args=(placement, request),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=min(replicas, len(rows)),
            max_size=len(rows),
            max_tasks_in_flight_per_actor=SHARES_AT_ONCE,
            max_concurrent_calls_per_actor=SHARES_AT_ONCE,
            enable_true_multi_threading=True,
        ),
        max_restarts=ACTOR_RESTARTS,
        max_task_retries=SHARE_RETRIES,
        **placement.resources,
    )
    try:
        # Reading ahead would hold a finished share back from the output until the next is done.
        batches = answers.iter_batches(batch_size=None, prefetch_batches=0)
        numbered = (row for batch in batches for row in zip(batch["number"], batch["answer"], strict=True))
        for expected, (number, answer) in enumerate(numbered):
            if number != expected:
                raise RuntimeError(f"Ray gave share {number} in the place of share {expected}.")
            done = pickle.loads(answer)
            if isinstance(done, TachyError):
                raise done
            for warning in done.warnings if number == 0 else ():
                log.warning("%s", warning)
            for source, result in zip(shares[number], done.results, strict=True):
                yield _explained(source, result)
    except (RayError, ExecutionTimeoutError) as error:
        cause = str(error).strip().splitlines()[0]
        raise TachyError(
            f"Ray gave up ({cause}). See the workers' logs. With --output, the same command resumes."
        ) from error


def _explained(source: AudioSource, result: Transcript | AudioError) -> Transcript | AudioError:
    missing = isinstance(result, AudioError) and str(result).startswith("There is no such file")
    if missing and os.path.exists(path_of(source) or ""):  # noqa: PTH110
        return AudioError("A worker cannot see this file. Mount it at the same path on every node.")
    return result
