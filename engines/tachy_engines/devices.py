"""Which devices there are, and opening a model on one."""

import importlib.util
import logging
import re

from tachy_engines.backend import Backend
from tachy_engines.cache import cache_in_use
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.chunk_size import with_chunk_size
from tachy_engines.cuda.hardware import find_hardware
from tachy_engines.cuda.runtime_choice import MODULES, NAMES, chosen_runtime, install_hint
from tachy_engines.errors import DeviceError, OptionError
from tachy_engines.options import INT8_NEEDS_CPU, EngineOptions, Precision
from tachy_engines.plan_folder import with_built_options

log = logging.getLogger("tachy")


def gpu_count() -> int:
    return len(find_hardware().cards)


def missing_gpu_packages() -> str | None:
    """What is missing, and how to install it."""

    def installed(module: str) -> bool:
        try:
            return importlib.util.find_spec(module) is not None
        except ModuleNotFoundError:
            return False

    runtime = chosen_runtime()
    modules = {NAMES[runtime]: MODULES[runtime], "pycuda": "pycuda", "cuda-bindings": "cuda.bindings"}
    if missing := [name for name, module in modules.items() if not installed(module)]:
        return f"The GPU needs {' and '.join(missing)}. {install_hint(runtime)}"
    return None


def resolve_devices(device: str, precision: Precision | None = None) -> list[str]:
    """One name, `cpu` or `cuda:N`, for each replica that `device` asks for."""
    device = str(device).strip().lower()  # Callers also pass a number, None or a `torch.device`.
    if device == "auto":
        return [_best_device(precision)]
    if re.fullmatch(r"cpu(,cpu)*", device):
        return device.split(",")
    match = re.fullmatch(r"cuda(?::(all|[0-9]+(?:,[0-9]+)*))?", device)
    if match is None:
        raise OptionError(f"Unknown device {device!r}. Use auto, cpu, cuda, cuda:1, cuda:0,1 or cuda:all.")
    if precision == "int8":
        raise OptionError(INT8_NEEDS_CPU)
    hardware = find_hardware()
    count = len(hardware.cards)
    if count == 0:
        raise DeviceError("No NVIDIA GPU was found. Check the driver with nvidia-smi, or use --device cpu.")
    indices = range(count) if match[1] == "all" else [int(index) for index in (match[1] or "0").split(",")]
    if max(indices) >= count:
        raise DeviceError(f"There is no cuda:{max(indices)}. Use an index from 0 to {count - 1}.")
    if fault := next(filter(None, map(hardware.too_old, indices)), None) or missing_gpu_packages():
        raise DeviceError(f"{fault} --device cpu needs no GPU.")
    return [f"cuda:{index}" for index in indices]


def resolve_one_device(device: str, precision: Precision | None = None) -> str:
    first, *others = resolve_devices(device, precision)
    if others:
        raise OptionError(f"This command uses one device. Use --device {first}.")
    return first


def _best_device(precision: Precision | None) -> str:
    hardware = find_hardware()
    if not hardware.cards:
        return "cpu"
    if precision == "int8":
        log.warning("Using the CPU, as int8 does not run on a GPU. Leave out the precision to use the GPU.")
        return "cpu"
    usable = hardware.usable()
    if fault := missing_gpu_packages() if usable else hardware.too_old(0):
        log.warning("Using the CPU, though there is an NVIDIA GPU. %s", fault)
        return "cpu"
    return f"cuda:{usable[0]}"


def open_backend(
    checkpoint: Checkpoint, device: str, options: EngineOptions, *, warm: bool = True
) -> Backend:
    """Open `checkpoint` on a device named by `resolve_devices`.

    A one-off run does without `warm`: it starts sooner, and its first batch of each size is slower.
    """
    if device != "cpu":
        options = with_built_options(checkpoint.folder, options)
    checkpoint = with_chunk_size(checkpoint, options.chunk_ms)
    if device == "cpu":
        from tachy_engines.cpu.backend import CpuBackend

        return CpuBackend(checkpoint, options)
    from tachy_engines.cuda.backend import CudaBackend

    with cache_in_use():
        return CudaBackend(checkpoint, int(device.removeprefix("cuda:")), options, warm=warm)
