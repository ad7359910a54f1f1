"""A batch of lattices on a GPU: lays out the scratch memory and queues the kernels."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tachy_engines.lattice.device_arrays import DeviceView, checked, device_of, driver, on_device
from tachy_engines.lattice.problem import LossInputError, Rule, Shape, Targets, check_values

_ELEMENTS = {"<f4": 0, "<f2": 1, "<V2": 2}
_KERNELS = ("take_targets", "weigh_arcs", "sweep", "add_losses", "write_gradient")
_ROW_THREADS = 256
_SWEEP_THREADS = 512
_ACCESS_BYTES = 16
_SHORT_ROW = 256
"""Up to this many tokens, four threads share a row rather than a whole warp."""


class Arguments(ctypes.Structure):
    """Mirrors Lattice in kernels/lattice.cu."""

    _fields_ = (
        ("logits", ctypes.c_uint64),
        ("given", ctypes.c_uint64 * 3),
        *((name, ctypes.c_uint64) for name in ("labels", "repeats", "counts", "norms", "weights")),
        *((name, ctypes.c_uint64) for name in ("alpha", "beta", "losses", "total", "scales", "gradient")),
        ("given_wide", ctypes.c_int * 3),
        *((name, ctypes.c_int) for name in ("batch", "max_frames", "max_labels", "tokens", "blank")),
        ("scale_stride", ctypes.c_int),
        *((name, ctypes.c_float) for name in ("sigma", "fastemit", "clamp", "row_weight")),
    )


class Variant(NamedTuple):
    """What the kernels are specialised for."""

    ctc: bool
    durations: tuple[int, ...]
    element: int
    lanes: int
    pack: int

    def defines(self) -> dict[str, str]:
        frames, states = zip(*Rule(ctc=self.ctc, durations=self.durations).arcs, strict=True)
        values = {
            "CTC": int(self.ctc),
            "DURATIONS": len(self.durations),
            "ARCS": len(frames),
            "ARC_FRAMES": ",".join(map(str, frames)),
            "ARC_STATES": ",".join(map(str, states)),
            "ELEMENT": self.element,
            "LANES": self.lanes,
            "PACK": self.pack,
        }
        return {name: str(value) for name, value in values.items()}

    def source(self) -> str:
        folder = Path(__file__).parent / "kernels"
        defines = "".join(f"#define {name} {value}\n" for name, value in self.defines().items())
        return defines + "".join((folder / name).read_text("utf-8") for name in ("rows.cu", "lattice.cu"))


@cache
def _load(device: int, variant: Variant) -> dict[str, Any]:
    from tachy_engines.cuda.nvrtc import compile_kernels

    handle, attributes = checked(driver.cuDeviceGet(device)), driver.CUdevice_attribute
    major = checked(
        driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
    )
    minor = checked(
        driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
    )
    cubin = np.frombuffer(compile_kernels(variant.source(), 10 * major + minor, {}), np.uint8)
    module = checked(driver.cuModuleLoadData(cubin.ctypes.data))
    return {name: checked(driver.cuModuleGetFunction(module, name.encode())) for name in _KERNELS}


def check_targets(shape: Shape, targets: Targets, device: int, stream: int, validate: bool) -> None:
    """Each target is a NumPy array or a DeviceView. Reading the latter waits, so it needs `validate`."""
    views = {name: view for name, view in targets._asdict().items() if isinstance(view, DeviceView)}
    for name, view in views.items():
        if view.typestr not in ("<i4", "<i8"):
            raise LossInputError(f"{name} holds {np.dtype(view.typestr)}. Use 32- or 64-bit integers.")
        if view.nbytes and device_of(view) != device:
            raise LossInputError(f"{name} is on another GPU than logits. Move it to cuda:{device}.")
    if validate or not views:
        check_values(
            shape, Targets(*(t.to_host(stream) if isinstance(t, DeviceView) else t for t in targets))
        )


class CudaLattice:
    """`allocate(bytes)` gives memory, with a `data_ptr()`, that is safe to use on the caller's stream."""

    def __init__(
        self, rule: Rule, shape: Shape, logits: DeviceView, device: int, allocate: Callable[[int], Any]
    ) -> None:
        if logits.typestr not in _ELEMENTS:
            raise LossInputError(
                f"logits holds {np.dtype(logits.typestr)}. On a GPU use float32, float16 or bfloat16."
            )
        self._rule, self._shape, self._device = rule, shape, device
        self._rows = shape.batch * shape.frames * (1 if rule.ctc else shape.labels + 1)
        if self._rows >= 2**31:
            raise LossInputError(f"logits has {self._rows} rows of tokens. Use fewer than 2**31.")
        self._variant = Variant(
            rule.ctc,
            rule.durations,
            _ELEMENTS[logits.typestr],
            lanes=4 if shape.tokens <= _SHORT_ROW and not rule.ctc else 32,
            # Wide accesses need logits and their freshly allocated gradient to be aligned alike.
            pack=1 if logits.pointer % _ACCESS_BYTES else _ACCESS_BYTES // int(logits.typestr[2:]),
        )
        self._arguments = Arguments(
            logits=logits.pointer,
            batch=shape.batch,
            max_frames=shape.frames,
            max_labels=shape.labels,
            tokens=shape.tokens,
            blank=shape.blank,
            sigma=rule.sigma,
            fastemit=rule.fastemit,
            clamp=rule.clamp,
            row_weight=rule.row_weight(shape.batch),
        )
        self._lay_out(allocate)

    def _lay_out(self, allocate: Callable[[int], Any]) -> None:
        batch, frames, labels, _, _ = self._shape
        nodes = batch * (frames + 1) * self._rule.states(labels)
        sizes = {
            "uploads": 8 * batch * (labels + 2),
            "labels": 4 * batch * labels,
            "repeats": 8 * batch * labels * self._rule.ctc,
            "counts": 8 * batch,
            "losses": 4 * batch,
            "norms": 4 * self._rows,
            "weights": 4 * nodes * len(self._rule.arcs),
            "alpha": 8 * nodes,
            "beta": 8 * nodes,
        }
        padded = {name: -(-size // 256) * 256 for name, size in sizes.items()}
        self._scratch = allocate(sum(padded.values()))
        self._uploads = pointer = self._scratch.data_ptr()
        for name, size in padded.items():
            if name != "uploads":
                setattr(self._arguments, name, pointer)
            pointer += size

    def forward(self, targets: Targets, loss: int, stream: int, validate: bool) -> None:
        """Queue both sweeps. `loss` points to room for the reduced float32 loss."""
        arguments, batch = self._arguments, self._shape.batch
        reduced = self._rule.reduction != "none"
        setattr(arguments, "total" if reduced else "losses", loss)
        with on_device(self._device):
            check_targets(self._shape, targets, self._device, stream, validate)
            self._point_to(targets, stream)
            self._launch("take_targets", batch, 128, stream)
            self._launch_rows("weigh_arcs", stream)
            warps = -(-self._rule.states(self._shape.labels) // 32)
            self._launch("sweep", 2 * batch, min(32 * warps, _SWEEP_THREADS), stream)
            if reduced:
                self._launch("add_losses", 1, 1, stream)

    def backward(self, logits: int, gradient: int, scales: int, stream: int) -> None:
        """Queue the gradient. `scales` is 0, or points to the float32 gradient of `forward`'s loss.

        The logits are named again because activation checkpointing recomputes them elsewhere.
        """
        if logits % _ACCESS_BYTES:
            self._variant = self._variant._replace(pack=1)
        self._arguments.logits = logits
        self._arguments.gradient, self._arguments.scales = gradient, scales
        self._arguments.scale_stride = self._rule.reduction == "none"
        with on_device(self._device):
            self._launch_rows("write_gradient", stream)

    def variables(self, stream: int) -> tuple[Any, Any]:
        """Alpha and beta as [batch, frames + 1, states] on the host. Padding is undefined."""
        shape = (self._shape.batch, self._shape.frames + 1, self._rule.states(self._shape.labels))
        t, s = np.indices(shape[1:])
        wave = (t + (0 if self._rule.ctc else s)) % shape[1]
        with on_device(self._device):
            alpha = DeviceView(self._arguments.alpha, shape, "<f8").to_host(stream)
            beta = DeviceView(self._arguments.beta, shape, "<f8").to_host(stream)
        return alpha[:, wave, s], beta[:, wave, s]

    def _point_to(self, targets: Targets, stream: int) -> None:
        room = self._uploads
        for which, target in enumerate(targets):
            if isinstance(target, DeviceView):
                pointer, wide = target.pointer, target.typestr == "<i8"
            else:
                pointer, wide = room, True
                room += target.nbytes
                if target.size:  # The driver stages pageable memory before it returns.
                    checked(driver.cuMemcpyHtoDAsync(pointer, target.ctypes.data, target.nbytes, stream))
            self._arguments.given[which], self._arguments.given_wide[which] = pointer, wide

    def _launch_rows(self, kernel: str, stream: int) -> None:
        self._launch(kernel, -(-self._rows * self._variant.lanes // _ROW_THREADS), _ROW_THREADS, stream)

    def _launch(self, kernel: str, blocks: int, threads: int, stream: int) -> None:
        function = _load(self._device, self._variant)[kernel]
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self._arguments))
        checked(
            driver.cuLaunchKernel(
                function, blocks, 1, 1, threads, 1, 1, 0, stream, ctypes.addressof(parameters), 0
            )
        )
