"""Running the project's losses on a test case, on either device."""

import numpy as np
import torch

from tachy.losses import CtcLoss, RnntLoss, TdtLoss

KINDS = {"rnnt": {}, "tdt": {"durations": (0, 1, 2, 4)}, "ctc": {}}


def make_loss(kind, **options):
    return {"rnnt": RnntLoss, "tdt": TdtLoss, "ctc": CtcLoss}[kind](**options)


def tensors(case, device):
    return [torch.tensor(array, device=device) for array in case]


def run(kind, case, device, dtype=torch.float32, **options):
    """Each row's loss and the gradient of their sum, through autograd."""
    logits, *targets = tensors(case, device)
    logits = logits.to(dtype).requires_grad_()
    losses = make_loss(kind, reduction="none", **options)(logits, *targets)
    # The gradient is likely to be given this memory next, which shows up anything left unwritten.
    torch.full_like(logits, torch.nan)
    losses.sum().backward()
    assert logits.grad.dtype == dtype
    return losses.detach().cpu().numpy(), logits.grad.double().cpu().numpy()


def assert_close(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)
