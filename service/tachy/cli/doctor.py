"""`tachy doctor`: what this machine has, and what it lacks. It loads no model and uses no network."""

import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from tachy_engines.cache import cache_root
from tachy_engines.cuda.hardware import Hardware, find_hardware
from tachy_engines.cuda.runtime_choice import NAMES, chosen_runtime

_PACKAGES = {
    "CPU runtime": ("onnxruntime", "onnx"),
    "GPU runtime": ("tensorrt", "pycuda", "cuda-bindings", "nvidia-cuda-nvrtc"),
    "Audio": ("soundfile", "av", "soxr"),
    "Training": ("torch", "numba"),
}


def doctor() -> None:
    """Report the driver, GPUs, runtimes, versions and caches, and what to install."""
    installed = {(d.name or "").lower().replace("_", "-"): d.version for d in distributions()}
    hardware = find_hardware()
    cuda = hardware.cuda
    cards = _query_cards() if cuda else []
    rows = [
        ("tachy", installed.get("tachy", "not installed as a package")),
        ("Python", f"{platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores"),
        ("Driver", f"{cards[0][0] if cards else 'present'}, CUDA {cuda[0]}.{cuda[1]}" if cuda else "none"),
        *(
            ("GPU", f"{name}, compute capability {level}, {free} free of {total}")
            for _, name, level, free, total in cards
        ),
        ("Usable GPUs", str(len(hardware.usable()))),
        *((label, _versions(installed, names)) for label, names in _PACKAGES.items()),
        *_caches(),
    ]
    for label, value in rows:
        print(f"{label:<14}{value}")
    print(*("", *_advice(hardware), *_cache_advice()), sep="\n")


def _versions(installed: dict[str, str], names: tuple[str, ...]) -> str:
    """A name also stands for its variants, such as tensorrt-rtx-cu13 and onnxruntime-gpu."""
    parts = []
    for name in names:
        variants = [each for each in sorted(installed) if each == name or each.startswith(f"{name}-")]
        found = [
            f"{each} {installed[each]}"
            for each in variants
            if not each.endswith(("-libs", "-bindings")) or each == name
        ]
        parts += found or [f"no {name}"]
    return ", ".join(parts)


def _query_cards() -> list[list[str]]:
    """nvidia-smi reads free memory without taking any, as a CUDA context would."""
    fields = ("driver_version", "name", "compute_cap", "memory.free", "memory.total")
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    try:
        output = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [row for line in output.splitlines() if len(row := line.split(", ")) == len(fields)]


def _caches() -> Iterator[tuple[str, str]]:
    from huggingface_hub import constants

    from tachy_engines.checkpoints import DEFAULT_MODEL
    from tachy_engines.checkpoints.folder import STARTER_BASE
    from tachy_engines.checkpoints.hub import cached_base
    from tachy_engines.checkpoints.hub_model import cached_model

    root = cache_root()
    used = sum(file.stat().st_size for file in root.rglob("*") if file.is_file())
    free = shutil.disk_usage(_nearest_existing(root)).free
    yield "Cache", f"{root}, {used / 1e9:.1f} GB used, {free / 1e9:.0f} GB free (see `tachy cache`)"
    yield (
        "Hub cache",
        constants.HF_HUB_CACHE + (" (HF_HUB_OFFLINE is set)" if constants.HF_HUB_OFFLINE else ""),
    )
    for name, cached in (
        (DEFAULT_MODEL, cached_model(DEFAULT_MODEL)),
        ("starter", cached_base(STARTER_BASE)),
    ):
        yield "Model", f"{name}: {'downloaded' if cached else 'not downloaded yet'}"


def _advice(hardware: Hardware) -> Iterator[str]:
    from tachy_engines.devices import missing_gpu_packages

    if hardware.cuda is None:
        yield "There is no NVIDIA driver, so tachy runs on the CPU, which needs nothing more."
        yield "If there is a GPU, install driver 580 or newer; in Docker, pass --gpus all."
        return
    if not hardware.cards:
        yield "The driver offers no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    yield from filter(None, dict.fromkeys(map(hardware.too_old, range(len(hardware.cards)))))
    if usable := hardware.usable():
        yield missing_gpu_packages() or (
            f"The driver and the GPU packages are in place: --device auto takes cuda:{usable[0]}, with "
            f"{NAMES[chosen_runtime()]}."
        )


def _cache_advice() -> Iterator[str]:
    nearest = _nearest_existing(cache_root())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        yield f"The cache cannot be written at {cache_root()}. Set TACHY_CACHE_DIR to another folder."


def _nearest_existing(path: Path) -> Path:
    return next(
        folder for folder in (path.absolute(), *path.absolute().parents) if os.access(folder, os.F_OK)
    )
