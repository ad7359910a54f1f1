"""A plan, loaded and ready to be put on a stream."""

import mmap
from collections.abc import Iterable, Mapping
from typing import Any

from cuda.bindings import driver

from tachy_engines.cuda.gpu import Gpu, checked
from tachy_engines.cuda.kernel_cache import read_kernels, write_kernels
from tachy_engines.cuda.plans import PlanRecipe, Plans
from tachy_engines.cuda.runtime import IS_RTX, LOGGER, RUNTIME, WAY_OUT, ContextFactory, trt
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
        kernels = read_kernels(self._kernel_file)
        self._kernel_bytes = len(kernels)
        self.compiled = bool(kernels) or not IS_RTX
        """Whether an earlier start left its kernels."""
        self._factory = ContextFactory(self._engine, kernels)
        self._profiles, self._stream = len(recipe.profiles), gpu.stream().handle
        self._contexts: dict[int, Any] = {}
        gpu.resources.callback(self.close)
        self._tensors = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        self._inputs = [n for n in self._tensors if self._engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT]

    def scratch_bytes(self, profiles: Iterable[int] | None = None) -> int:
        """The builder's figure for the largest shapes of these profiles, by default of all."""
        figure = self._engine.get_device_memory_size_for_profile_v2
        return max(map(figure, range(self._profiles) if profiles is None else profiles))

    def prepare(self, profiles: Iterable[int]) -> None:
        """Here TensorRT-RTX compiles most of their kernels. Otherwise `bind` does it."""
        for profile in set(profiles) - self._contexts.keys():
            context = self._factory.create()
            self._require(context is not None, "prepare")
            if profile:
                self._require(context.set_optimization_profile_async(profile, self._stream), "prepare")
                checked(driver.cuStreamSynchronize(self._stream))
            self._contexts[profile] = context

    def bind(self, shapes: Shapes, addresses: Mapping[str, int], scratch: int, profile: int = 0) -> None:
        """Entries for tensors that this engine lacks are passed over."""
        self.prepare([profile])
        self._bound = context = self._contexts[profile]
        for name in self._inputs:
            self._require(context.set_input_shape(name, shapes[name]), "shape")
        context.set_device_memory(scratch, self.scratch_bytes([profile]))
        for name in self._tensors:
            self._require(context.set_tensor_address(name, addresses[name]), "bind")

    def enqueue(self, stream: Any) -> None:
        """The first run of a shape compiles kernels, and so cannot be captured."""
        self._require(self._bound.execute_async_v3(stream.handle), "run")

    def save_kernels(self) -> None:
        kernels = self._factory.compiled_kernels()
        if len(kernels) > self._kernel_bytes:
            write_kernels(self._kernel_file, kernels)

    def close(self) -> None:
        """Gives back the weights' memory. Closing the GPU does this too."""
        for name in ("_bound", "_contexts", "_factory", "_engine", "_runtime"):
            vars(self).pop(name, None)

    def _require(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise DeviceError(
                f"{RUNTIME} could not {action} the {self.name}: {LOGGER.take_errors()} {WAY_OUT}"
            )
