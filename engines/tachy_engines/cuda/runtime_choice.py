"""Which TensorRT to use, and how. This module loads neither of them."""

import importlib.util
import os

from tachy_engines.errors import OptionError

MODULES = {"tensorrt": "tensorrt", "rtx": "tensorrt_rtx"}
"""For each value of TACHY_RUNTIME, in order of preference."""
NAMES = {"tensorrt": "TensorRT", "rtx": "TensorRT-RTX"}
_EXTRAS = {"tensorrt": "gpu", "rtx": "rtx"}


def chosen_runtime() -> str:
    """The one that TACHY_RUNTIME names, or else the first that is installed."""
    name = os.environ.get("TACHY_RUNTIME")
    if not name:
        return next(
            (name for name, module in MODULES.items() if importlib.util.find_spec(module)), "tensorrt"
        )
    if name not in MODULES:
        raise OptionError(f"TACHY_RUNTIME is {name!r}. Use tensorrt or rtx, or leave it out.")
    return name


def install_hint(runtime: str) -> str:
    return f"In tachy's folder run `python scripts/install-gpu {_EXTRAS[runtime]}`."


def way_out(runtime: str) -> str:
    """For the end of an error that `runtime` gave."""
    (other,) = MODULES.keys() - {runtime}
    return (
        f"Run `tachy doctor`. To try {NAMES[other]} instead, set TACHY_RUNTIME={other}: `scripts/run` then "
        f"installs it, and so does `python scripts/install-gpu {_EXTRAS[other]}`."
    )


def portable_asked() -> bool:
    """Whether to use only what all runtimes and cards have: no `while` node, and no kernel beyond Turing."""
    value = os.environ.get("TACHY_PORTABLE") or "0"
    if value not in ("0", "1"):
        raise OptionError(f"TACHY_PORTABLE is {value!r}. Use 1 or 0, or leave it out.")
    return value == "1"
