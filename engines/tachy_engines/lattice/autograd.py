"""The losses as torch autograd functions. The gradient is written once, in the backward pass."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from tachy_engines.lattice.problem import (
    LossInputError,
    Rule,
    Targets,
    check_shapes,
    check_values,
    host_integers,
)

_TYPESTRS = {
    torch.float16: "<f2",
    torch.bfloat16: "<V2",
    torch.float32: "<f4",
    torch.float64: "<f8",
    torch.int32: "<i4",
    torch.int64: "<i8",
}


def differentiable_loss(rule: Rule, logits: torch.Tensor, targets: Targets, validate: bool) -> torch.Tensor:
    if not isinstance(logits, torch.Tensor):
        raise LossInputError(
            f"logits is a {type(logits).__name__}. Pass a torch tensor, or use with_gradient."
        )
    if not logits.is_floating_point() or logits.dtype not in _TYPESTRS:
        raise LossInputError(f"logits holds {logits.dtype}. Use float32, float16 or bfloat16.")
    if logits.is_cuda:
        return _CudaLoss.apply(logits.contiguous(), rule, targets, validate)
    if logits.device.type != "cpu":
        raise LossInputError(f"logits is on {logits.device}. Move it to the CPU or an NVIDIA GPU.")
    widened = logits if logits.dtype == torch.float64 else logits.float()
    return rule.reduce(_CpuLoss.apply(widened.contiguous(), rule, targets))


def _on_host(name: str, target: Any) -> Any:
    return host_integers(name, target.detach().cpu() if isinstance(target, torch.Tensor) else target)


class _CpuLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, rule: Rule, targets: Targets) -> torch.Tensor:
        from tachy_engines.lattice.cpu_lattice import CpuLattice

        targets = Targets(*map(_on_host, Targets._fields, targets))
        shape = check_shapes(rule, logits.shape, targets)
        check_values(shape, targets)
        ctx.save_for_backward(logits)
        ctx.lattice = CpuLattice(rule, shape, logits.detach().numpy(), targets, torch.get_num_threads())
        return torch.tensor(ctx.lattice.losses)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scales: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (logits,) = ctx.saved_tensors
        return torch.from_numpy(ctx.lattice.gradient(logits.detach().numpy(), scales.numpy())), None, None


class _CudaLoss(torch.autograd.Function):
    """Scratch comes from torch's caching allocator, which reuses it and allows CUDA graph capture."""

    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, rule: Rule, targets: Targets, validate: bool) -> torch.Tensor:
        from tachy_engines.lattice.cuda_lattice import CudaLattice
        from tachy_engines.lattice.device_arrays import DeviceView

        def place(name: str, target: Any) -> Any:
            if not (isinstance(target, torch.Tensor) and target.is_cuda):
                return _on_host(name, target)
            if target.dtype not in (torch.int32, torch.int64):
                raise LossInputError(f"{name} holds {target.dtype}. Use 32- or 64-bit integers.")
            return target.contiguous()

        def view(array: Any) -> Any:
            if not isinstance(array, torch.Tensor):
                return array
            return DeviceView(array.data_ptr(), tuple(array.shape), _TYPESTRS[array.dtype])

        targets = Targets(*map(place, Targets._fields, targets))
        shape = check_shapes(rule, logits.shape, targets)
        device = logits.device
        ctx.save_for_backward(logits)
        ctx.lattice = CudaLattice(
            rule,
            shape,
            view(logits),
            device.index,
            lambda n: torch.empty(n, dtype=torch.uint8, device=device),
        )
        loss = torch.empty(
            (shape.batch,) if rule.reduction == "none" else (), dtype=torch.float32, device=device
        )
        stream = torch.cuda.current_stream(device).cuda_stream
        ctx.lattice.forward(Targets(*map(view, targets)), loss.data_ptr(), stream, validate)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scales: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        (logits,) = ctx.saved_tensors
        gradient, scales = torch.empty_like(logits), scales.contiguous()
        stream = torch.cuda.current_stream(logits.device).cuda_stream
        ctx.lattice.backward(logits.data_ptr(), gradient.data_ptr(), scales.data_ptr(), stream)
        return gradient, None, None, None
