"""A plan, loaded and ready to be put on a stream."""

import contextlib
import mmap
import uuid
import zlib
from collections.abc import Mapping
from typing import Any

from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.plans import PlanRecipe, Plans
from tachy_engines.cuda.runtime import LOGGER, RUNTIME, WAY_OUT, ContextFactory, trt
from tachy_engines.errors import DeviceError

Shapes = Mapping[str, tuple[int, ...]]


class Engine:
    """It owns no buffers: its inputs, outputs and scratch memory are addresses given to it."""

    def __init__(self, gpu: Gpu, plans: Plans, recipe: PlanRecipe) -> None:
        self.name = recipe.name
        self.plan = plans.fetch(recipe)
        self._kernel_file = plans.kernel_file(recipe)
        self._runtime = trt.Runtime(LOGGER)
        with self.plan.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as plan:
            self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._require(self._engine is not None, "load")
        kernels = self._read_kernels()
        self._kernel_bytes = len(kernels)
        self._factory = ContextFactory(self._engine, kernels)
        self._contexts = [self._prepare(gpu, profile) for profile in range(len(recipe.profiles))]
        gpu.resources.callback(self.close)
        self._tensors = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self._inputs = [n for n in self._tensors if self._engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT]

    def scratch_bytes(self, shapes: Shapes, profile: int = 0) -> int:
        context = self._contexts[profile]
        for name in self._inputs:
            self._require(context.set_input_shape(name, shapes[name]), "shape")
        return context.update_device_memory_size_for_shapes()

    def bind(self, shapes: Shapes, addresses: Mapping[str, int], scratch: int, profile: int = 0) -> None:
        """Entries for tensors that this engine lacks are passed over."""
        self._bound = profile
        context = self._contexts[profile]
        context.set_device_memory(scratch, self.scratch_bytes(shapes, profile))
        for name in self._tensors:
            self._require(context.set_tensor_address(name, addresses[name]), "bind")

    def enqueue(self, stream: Any) -> None:
        """The first run of a shape compiles kernels, and so cannot be captured."""
        self._require(self._contexts[self._bound].execute_async_v3(stream.handle), "run")

    def save_kernels(self) -> None:
        kernels = self._factory.compiled_kernels()
        if len(kernels) > self._kernel_bytes:
            with contextlib.suppress(OSError):  # A read-only cache only costs time.
                self._kernel_file.parent.mkdir(parents=True, exist_ok=True)
                partial = self._kernel_file.with_suffix(f".{uuid.uuid4().hex}")
                partial.write_bytes(zlib.crc32(kernels).to_bytes(4) + kernels)
                partial.replace(self._kernel_file)

    def close(self) -> None:
        """Gives back the weights' memory. Closing the GPU does this too."""
        self._contexts.clear()
        for name in ("_factory", "_engine", "_runtime"):
            vars(self).pop(name, None)

    def _prepare(self, gpu: Gpu, profile: int) -> Any:
        context = self._factory.create()
        self._require(context is not None, "prepare")
        if profile:
            stream = gpu.stream()
            self._require(context.set_optimization_profile_async(profile, stream.handle), "prepare")
            stream.synchronize()
        return context

    def _read_kernels(self) -> bytes:
        try:
            stored = self._kernel_file.read_bytes()
        except OSError:
            return b""
        return stored[4:] if zlib.crc32(stored[4:]).to_bytes(4) == stored[:4] else b""

    def _require(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise DeviceError(
                f"{RUNTIME} could not {action} the {self.name}: {LOGGER.take_errors()} {WAY_OUT}"
            )
