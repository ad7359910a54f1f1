"""What only the CUDA losses promise: streams, no waiting, reused memory, CUDA arrays."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support.lattice_reference import make_case, reference
from support.lattice_runs import KINDS, assert_close, make_loss, run, tensors
from tachy.losses import LossInputError, RnntLoss

gpu = pytest.mark.gpu


@pytest.mark.parametrize(
    "variant",
    [(False, (), 0, 4, 4), (False, (0, 1, 2, 3, 4), 1, 32, 8), (True, (), 2, 32, 1)],
    ids=list(KINDS),
)
def test_kernels_compile(variant):
    from tachy_engines.cuda.nvrtc import compile_kernels
    from tachy_engines.lattice.cuda_lattice import Variant

    assert b"write_gradient" in compile_kernels(Variant(*variant).source(), 75, {})


def as_tensor(array):
    return torch.as_tensor(array, device="cuda")


def foreign(tensor, stream=None):
    """An array that is nothing but the CUDA array interface."""
    return SimpleNamespace(
        owner=tensor,
        __cuda_array_interface__=tensor.__cuda_array_interface__ | {"version": 3, "stream": stream},
    )


@gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_cuda_arrays(kind, reduction):
    case = make_case(kind, [8, 5], [3, 1], 6, **KINDS[kind])
    arrays = [foreign(tensor) for tensor in tensors(case, "cuda")]
    loss, gradient = make_loss(kind, reduction=reduction, **KINDS[kind]).with_gradient(*arrays)
    losses, expected, _ = reference(kind, case, **KINDS[kind])
    assert_close(as_tensor(loss).cpu(), losses if reduction == "none" else losses.mean())
    assert_close(as_tensor(gradient).cpu(), expected / (1 if reduction == "none" else 2))


@gpu
def test_memory_is_reused_but_never_from_under_a_result():
    cases = [make_case("rnnt", [8, 5], [3, 1], 6, seed=seed) for seed in (0, 1)]
    inputs, loss = [tensors(case, "cuda") for case in cases], RnntLoss(reduction="sum")
    kept = loss.with_gradient(*inputs[0])[1]
    pointers = {loss.with_gradient(*inputs[1])[1].data_ptr() for _ in range(5)}
    assert len(pointers) == 1 and kept.data_ptr() not in pointers
    assert_close(as_tensor(kept).cpu(), reference("rnnt", cases[0])[1])


@gpu
def test_work_follows_its_producer_and_the_host_does_not_wait():
    case, loss = make_case("rnnt", [8, 5], [3, 1], 6), RnntLoss(reduction="sum")
    values, producer, consumer = (
        torch.tensor(case.logits, device="cuda"),
        torch.cuda.Stream(),
        torch.cuda.Stream(),
    )
    logits = torch.zeros_like(values)
    array = foreign(logits, producer.cuda_stream)
    loss.with_gradient(array, *case[1:], stream=consumer.cuda_stream)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(10**9)
        logits.copy_(values)
    _, gradient = loss.with_gradient(array, *case[1:], stream=consumer.cuda_stream)
    assert not producer.query()
    consumer.synchronize()
    assert_close(as_tensor(gradient).cpu(), reference("rnnt", case)[1])


@gpu
@pytest.mark.parametrize("kind", KINDS)
def test_a_cuda_graph_can_capture_both_passes(kind):
    """Capture fails on any host synchronisation, and misses work on any other stream."""
    first, second = (make_case(kind, [9, 4 + n], [3, n], 6, seed=n, **KINDS[kind]) for n in (1, 2))
    run(kind, first, "cuda", **KINDS[kind])
    inputs, loss = tensors(first, "cuda"), make_loss(kind, reduction="sum", validate=False, **KINDS[kind])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = inputs[0].detach().requires_grad_()
        (gradient,) = torch.autograd.grad(loss(logits, *inputs[1:]), logits)
    for tensor, values in zip(inputs, tensors(second, "cuda"), strict=True):
        tensor.copy_(values)
    graph.replay()
    assert_close(gradient.cpu(), reference(kind, second, **KINDS[kind])[1])


@gpu
@pytest.mark.parametrize("kind", KINDS)
def test_unchecked_bad_targets_give_nan_for_their_row_alone(kind):
    case = make_case(kind, [8] * 5, [3] * 5, 6, **KINDS[kind])
    expected_losses, expected_gradient, _ = reference(kind, case, **KINDS[kind])
    case.labels[0, 1], case.labels[1, 2], case.frame_counts[2], case.label_counts[3] = 10**9, 5, 10**9, -1
    losses, gradient = run(kind, case, "cuda", validate=False, **KINDS[kind])
    assert np.isnan(losses[:4]).all() and not gradient[:4].any()
    assert_close(losses[4], expected_losses[4])
    assert_close(gradient[4], expected_gradient[4])


@gpu
def test_strided_arrays_and_doubles_are_refused():
    logits, *targets = tensors(make_case("rnnt", [8, 5], [3, 1], 6), "cuda")
    with pytest.raises(LossInputError, match="not contiguous"):
        RnntLoss().with_gradient(logits[..., ::2], *targets)
    with pytest.raises(LossInputError, match="logits holds float64"):
        RnntLoss()(logits.double(), *targets)


@gpu
def test_matches_torchaudio_and_the_cpu_at_a_real_size():
    torchaudio = pytest.importorskip("torchaudio")
    case = make_case("rnnt", [250, 180], [80, 61], 257, spread=1.0)
    losses, gradient = run("rnnt", case, "cuda")
    exact_losses, exact_gradient = run("rnnt", case, "cpu", torch.float64)
    assert_close(losses, exact_losses)
    assert_close(gradient, exact_gradient)
    logits, *targets = tensors(case, "cuda")
    expected = torchaudio.functional.rnnt_loss(logits.requires_grad_(), *targets, reduction="none")
    expected.sum().backward()
    assert_close(losses, expected.detach().cpu())
    assert_close(gradient, logits.grad.cpu(), 5e-3)  # torchaudio adds up path scores in float32.


@gpu
def test_more_than_two_billion_logits():
    frames, labels, tokens = 300, 99, 8193
    row = torch.randn(1, frames, labels + 1, tokens, device="cuda", dtype=torch.bfloat16)
    logits = row.repeat(9, 1, 1, 1).requires_grad_()
    assert logits.numel() > 2**31
    losses = RnntLoss(reduction="none")(logits, [list(range(labels))] * 9, [frames] * 9, [labels] * 9)
    losses.sum().backward()
    assert losses[0] == losses[-1] and logits.grad[0].any() and torch.equal(logits.grad[0], logits.grad[-1])
    del row, logits, losses
    torch.cuda.empty_cache()
