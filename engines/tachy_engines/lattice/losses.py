"""The RNN-T, TDT and CTC losses, for torch tensors, NumPy arrays and CUDA arrays."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tachy_engines.lattice.problem import (
    LossInputError,
    Reduction,
    Rule,
    Targets,
    check_shapes,
    check_values,
    host_integers,
)

if TYPE_CHECKING:
    import torch

    from tachy_engines.lattice.device_arrays import Workspace

_LEGACY_STREAM = 1
"""The CUDA array interface's name for the default stream, which the driver also takes."""


class _Loss:
    def __init__(self, rule: Rule, validate: bool) -> None:
        self._rule, self._validate = rule, validate
        self._workspaces: dict[tuple[int, int], Workspace] = {}

    def __call__(
        self, logits: "torch.Tensor", labels: Any, frame_counts: Any, label_counts: Any
    ) -> "torch.Tensor":
        """The loss of a torch tensor of unnormalised logits, for autograd, on torch's current stream."""
        from tachy_engines.lattice.autograd import differentiable_loss

        return differentiable_loss(
            self._rule, logits, Targets(labels, frame_counts, label_counts), self._validate
        )

    def with_gradient(
        self, logits: Any, labels: Any, frame_counts: Any, label_counts: Any, *, stream: int | None = None
    ) -> tuple[Any, Any]:
        """The loss and its gradient, without torch, for a NumPy array or a CUDA array.

        On a GPU the work is queued on `stream` (a raw handle; by default the stream that `logits` names).
        """
        targets = Targets(labels, frame_counts, label_counts)
        if hasattr(logits, "__cuda_array_interface__"):
            return self._on_gpu(logits, targets, stream)
        if stream is not None:
            raise LossInputError("A stream was given for logits on the CPU. Leave it out.")
        return self._on_cpu(np.asarray(logits), targets)

    def _on_cpu(self, logits: Any, targets: Targets) -> tuple[Any, Any]:
        from tachy_engines.lattice.cpu_kernels import numba
        from tachy_engines.lattice.cpu_lattice import CpuLattice

        if logits.dtype.kind != "f" or logits.dtype.itemsize > 8:
            raise LossInputError(f"logits holds {logits.dtype}. Use float16, float32 or float64.")
        targets = Targets(*map(host_integers, Targets._fields, targets))
        shape = check_shapes(self._rule, logits.shape, targets)
        check_values(shape, targets)
        widened = np.ascontiguousarray(logits, np.float64 if logits.dtype.itemsize == 8 else np.float32)
        threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        lattice = CpuLattice(self._rule, shape, widened, targets, threads)
        gradient = lattice.gradient(widened, np.full(shape.batch, self._rule.row_weight(shape.batch)))
        return self._rule.reduce(lattice.losses), gradient.astype(logits.dtype, copy=False)

    def _on_gpu(self, logits: Any, targets: Targets, stream: int | None) -> tuple[Any, Any]:
        from tachy_engines.lattice import device_arrays as arrays
        from tachy_engines.lattice.cuda_lattice import CudaLattice

        producers: list[int] = []

        def place(name: str, array: Any) -> Any:
            interface = getattr(array, "__cuda_array_interface__", None)
            if interface is None:
                return host_integers(name, array)
            producers.append(interface.get("stream") or 0)
            return arrays.view_of(name, interface)

        view = place("logits", logits)
        targets = Targets(*map(place, Targets._fields, targets))
        shape = check_shapes(self._rule, view.shape, targets)
        stream = (producers[0] if stream is None else stream) or _LEGACY_STREAM
        device = arrays.device_of(view)
        workspace = self._workspaces.setdefault((device, stream), arrays.Workspace(device, stream))
        with arrays.on_device(device):
            for producer in set(producers) - {0, stream}:
                arrays.order_after(stream, producer)
            lattice = CudaLattice(
                self._rule, shape, view, device, lambda n: workspace.take("scratch", (n,), "|u1")
            )
            loss = workspace.take("loss", (shape.batch,) if self._rule.reduction == "none" else (), "<f4")
            lattice.forward(targets, loss.data_ptr(), stream, self._validate)
            gradient = workspace.take("gradient", view.shape, view.typestr)
            lattice.backward(view.pointer, gradient.data_ptr(), 0, stream)
        return loss, gradient


class RnntLoss(_Loss):
    """For logits of [batch, frames, labels + 1, tokens].

    Args:
        blank: The blank's index, counted from the last token if negative.
        fastemit: FastEmit's lambda. As in NeMo, the loss is reported times 1 + lambda.
        clamp: The bound on each element of an utterance's gradient, before the reduction.
        reduction: `none`, `sum`, or `mean` over the batch.
        validate: Whether to wait for labels and counts that are on a GPU, to check them. Without it a
            row with bad ones gets a NaN loss and no gradient.
    """

    def __init__(
        self,
        *,
        blank: int = -1,
        fastemit: float = 0.0,
        clamp: float = math.inf,
        reduction: Reduction = "mean",
        validate: bool = True,
    ) -> None:
        super().__init__(Rule(blank=blank, fastemit=fastemit, clamp=clamp, reduction=reduction), validate)


class TdtLoss(_Loss):
    """For logits of [batch, frames, labels + 1, tokens + durations]. Otherwise as `RnntLoss`.

    Args:
        durations: The frames that each duration logit stands for.
        sigma: Taken from every token's log-probability, to favour long durations.
    """

    def __init__(
        self,
        durations: Iterable[int],
        *,
        blank: int = -1,
        sigma: float = 0.0,
        fastemit: float = 0.0,
        clamp: float = math.inf,
        reduction: Reduction = "mean",
        validate: bool = True,
    ) -> None:
        if not isinstance(durations, Iterable):
            raise LossInputError(f"durations is {durations!r}. List them, as in [0, 1, 2, 3, 4].")
        listed = tuple(durations.tolist() if hasattr(durations, "tolist") else durations)
        if not listed:
            raise LossInputError("durations is empty. Give the model's, or use RnntLoss.")
        super().__init__(Rule(False, blank, listed, sigma, fastemit, clamp, reduction), validate)


class CtcLoss(_Loss):
    """For logits of [batch, frames, tokens]. Otherwise as `RnntLoss`."""

    def __init__(
        self,
        *,
        blank: int = -1,
        clamp: float = math.inf,
        reduction: Reduction = "mean",
        validate: bool = True,
    ) -> None:
        super().__init__(Rule(ctc=True, blank=blank, clamp=clamp, reduction=reduction), validate)
