"""TensorRT or TensorRT-RTX behind one import, and the few calls in which they differ."""

import importlib
import logging
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tachy_engines.cuda.hardware import TURING
from tachy_engines.cuda.runtime_choice import MODULES, NAMES, chosen_runtime, way_out
from tachy_engines.errors import DeviceError
from tachy_engines.options import Precision

log = logging.getLogger("tachy")

_CHOSEN = chosen_runtime()
IS_RTX = _CHOSEN == "rtx"
WAY_OUT = way_out(_CHOSEN)
try:
    trt: Any = importlib.import_module(MODULES[_CHOSEN])
except ImportError as error:
    raise DeviceError(f"{NAMES[_CHOSEN]} is installed but does not load ({error}). {WAY_OUT}") from error
RUNTIME = f"{NAMES[_CHOSEN]} {trt.__version__}"
_TF32 = "NVIDIA_TF32_OVERRIDE"
_ENVIRONMENT_LOCK = threading.Lock()
_uses_tf32: bool | None = None


class _Logger(trt.ILogger):  # type: ignore[misc]
    """TensorRT reports a failure by returning nothing, and gives the reason only here."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self._errors: deque[str] = deque(maxlen=3)
        self._warnings: deque[str] = deque(maxlen=10)

    def log(self, severity: Any, message: str) -> None:
        if int(severity) <= int(trt.ILogger.ERROR):
            self._errors.append(message)
        if int(severity) == int(trt.ILogger.WARNING):
            self._warnings.append(message)
        if int(severity) <= int(trt.ILogger.INFO):
            log.debug("%s: %s", RUNTIME, message)

    def take_warnings(self) -> list[str]:
        """Each one once, as a builder repeats itself."""
        warnings = list(dict.fromkeys(self._warnings))
        self._warnings.clear()
        return warnings

    def take_errors(self) -> str:
        errors = " ".join(self._errors)
        self._errors.clear()
        return errors or "no reason given"


LOGGER = _Logger()


def aim_at(config: Any, architecture: int) -> None:
    """TensorRT builds for the card at hand. TensorRT-RTX builds for Ampere and later, unless told."""
    if IS_RTX and architecture == TURING:
        config.num_compute_capabilities = 1
        if not config.set_compute_capability(trt.ComputeCapability.SM75, 0):
            raise DeviceError(f"{RUNTIME} cannot build for this card: {LOGGER.take_errors()} {WAY_OUT}")


@contextmanager
def honouring(precision: Precision) -> Iterator[None]:
    """Around building and warming. TensorRT-RTX rounds fp32 products to TF32 whatever the builder's flag
    says, and heeds only this variable. It is put back, as it would slow every other library too."""
    if not IS_RTX or precision != "fp32":
        yield
        return
    with _ENVIRONMENT_LOCK:
        before = os.environ.get(_TF32)
        os.environ[_TF32] = "0"
        try:
            yield
        finally:
            del os.environ[_TF32]
            os.environ.update({} if before is None else {_TF32: before})


def falls_to_tf32(precision: Precision) -> bool:
    """Whether fp32 comes too late: TensorRT-RTX heeds the variable only for a process's first model."""
    global _uses_tf32
    if _uses_tf32 is None:
        _uses_tf32 = IS_RTX and precision != "fp32" and os.environ.get(_TF32) != "0"
    return _uses_tf32 and precision == "fp32"


class ContextFactory:
    """Makes contexts that run in memory given to them. TensorRT-RTX compiles its kernels only then."""

    def __init__(self, engine: Any, compiled_kernels: bytes) -> None:
        self._engine = engine
        if IS_RTX:
            self._config = engine.create_runtime_config()
            self._config.set_execution_context_allocation_strategy(
                trt.ExecutionContextAllocationStrategy.USER_MANAGED
            )
            strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
            self._config.dynamic_shapes_kernel_specialization_strategy = strategy
            self._kernels = self._config.create_runtime_cache()
            if compiled_kernels and not self._kernels.deserialize(compiled_kernels):
                log.debug("Compiled kernels are stale: %s", LOGGER.take_errors())
            self._config.set_runtime_cache(self._kernels)

    def create(self) -> Any:
        if IS_RTX:
            return self._engine.create_execution_context(self._config)
        return self._engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)

    def compiled_kernels(self) -> bytes:
        return bytes(self._kernels.serialize()) if IS_RTX else b""
