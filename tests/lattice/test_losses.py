"""The losses against independent statements of the same mathematics, on each device."""

import numpy as np
import pytest
import torch

from support.lattice_oracles import CASES, STORED
from support.lattice_reference import Case, ctc_paths, make_case, reference, transducer_paths
from support.lattice_runs import KINDS, assert_close, make_loss, run, tensors
from tachy_engines.lattice.problem import Rule, Targets, check_shapes

each_kind = pytest.mark.parametrize("kind", KINDS)


def uneven_case(kind, tokens=7, blank=-1):
    return make_case(kind, [13, 1, 9, 6], [5, 0, 3, 2], tokens, blank, **KINDS[kind])


def assert_matches_reference(kind, case, device, **options):
    options = KINDS[kind] | options
    losses, gradient = run(kind, case, device, **options)
    expected_losses, expected_gradient, _ = reference(kind, case, **options)
    assert_close(losses, expected_losses)
    assert_close(gradient, expected_gradient)
    return losses, gradient


@each_kind
@pytest.mark.parametrize(("tokens", "blank"), [(2, 0), (7, 3), (29, -1), (257, 0), (1025, -1)])
def test_loss_and_gradient_match_the_reference(kind, tokens, blank, device):
    losses, _ = assert_matches_reference(kind, uneven_case(kind, tokens, blank), device, blank=blank)
    assert np.isfinite(losses).all()


@each_kind
def test_forward_and_backward_variables_match_the_reference(kind, device):
    case, rule = uneven_case(kind), Rule(ctc=kind == "ctc", **KINDS[kind])
    if device == "cpu":
        from tachy_engines.lattice.cpu_lattice import CpuLattice

        targets = Targets(*(array.astype(np.int64) for array in case[1:]))
        lattice = CpuLattice(rule, check_shapes(rule, case.logits.shape, targets), case.logits, targets, 1)
        found = [(utterance.alpha, utterance.beta) for utterance in lattice.utterances]
    else:
        logits, *targets = tensors(case, device)
        loss = make_loss(kind, **KINDS[kind])(logits.requires_grad_(), *targets)
        found = zip(*loss.grad_fn.lattice.variables(torch.cuda.current_stream().cuda_stream), strict=True)
    for sweeps, expected_sweeps in zip(found, reference(kind, case, **KINDS[kind])[2], strict=True):
        for sweep, expected in zip(sweeps, expected_sweeps, strict=True):
            assert_close(sweep[: expected.shape[0], : expected.shape[1]], expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("rnnt", {"fastemit": 0.3}),
        ("rnnt", {"clamp": 0.05}),
        ("rnnt", {"fastemit": 0.01, "clamp": 0.2}),
        ("tdt", {"fastemit": 0.3}),
        ("tdt", {"sigma": 0.05}),
        ("tdt", {"clamp": 0.05}),
        ("ctc", {"clamp": 0.05}),
    ],
)
def test_options_match_the_reference_and_matter(kind, options, device):
    case = uneven_case(kind)
    _, gradient = assert_matches_reference(kind, case, device, **options)
    assert np.abs(gradient - run(kind, case, device, **KINDS[kind])[1]).max() > 1e-3


@pytest.mark.parametrize(
    ("kind", "durations"), [("rnnt", ()), ("tdt", (0, 1, 2, 4)), ("tdt", (2, 1)), ("ctc", ())]
)
def test_loss_is_the_sum_over_every_path(kind, durations, device):
    options = {"durations": durations} if durations else {}
    case = make_case(kind, [5, 5, 5], [2, 2, 2], 3, 0, durations)
    case.labels[:] = [[1, 2], [2, 2], [2, 1]]
    losses, _ = run(kind, case, device, blank=0, **options)
    for loss, logits, labels in zip(losses, case.logits, case.labels.tolist(), strict=True):
        paths = (ctc_paths if kind == "ctc" else transducer_paths)(logits.astype(float), labels, 0, **options)
        assert len(paths) > 5
        assert_close(loss, -np.logaddexp.reduce([score for score, _ in paths]))


@each_kind
def test_gradient_matches_finite_differences(kind, device):
    dtype, step, tolerance = (torch.float64, 1e-6, 1e-7) if device == "cpu" else (torch.float32, 2e-2, 5e-4)
    logits, *targets = tensors(make_case(kind, [5, 3], [2, 1], 3, spread=1.0, **KINDS[kind]), device)
    loss = make_loss(kind, reduction="none", **KINDS[kind])
    assert torch.autograd.gradcheck(
        lambda x: loss(x.to(dtype), *targets).double(),
        logits.double().requires_grad_(),
        eps=step,
        atol=tolerance,
        rtol=0,
    )


@pytest.mark.parametrize("name", CASES)
def test_matches_stored_results_of_torchaudio_and_nemo(name, device):
    kind, options = CASES[name]
    with np.load(STORED) as stored:
        case = Case(*(stored[f"{name}.{field}"] for field in Case._fields))
        losses, gradient = run(kind, case, device, **options)
        assert_close(losses, stored[f"{name}.losses"])
        assert_close(gradient, stored[f"{name}.gradient"])


def test_ctc_matches_torch(device):
    case = make_case("ctc", [300, 120, 77], [70, 50, 0], 11, blank=4)
    logits, *targets = tensors(case, "cpu")
    logits = logits.double().requires_grad_()
    scores = logits.log_softmax(-1).transpose(0, 1)
    expected = torch.nn.functional.ctc_loss(scores, *targets, blank=4, reduction="none")
    expected.sum().backward()
    losses, gradient = run("ctc", case, device, blank=4)
    assert_close(losses, expected.detach())
    assert_close(gradient, logits.grad)


@each_kind
def test_more_labels_than_a_block_has_threads(kind, device):
    case = make_case(kind, [1400, 4] if kind == "ctc" else [5, 4], [1100, 3], 40, **KINDS[kind])
    if kind == "ctc":  # The loops of the reference would take a minute.
        logits, *targets = tensors(case, "cpu")
        scores = logits.double().requires_grad_().log_softmax(-1)
        scores.retain_grad()
        expected = torch.nn.functional.ctc_loss(scores.transpose(0, 1), *targets, blank=39, reduction="none")
        expected.sum().backward()
        expected_losses, expected_gradient = expected.detach(), scores.grad
    else:
        expected_losses, expected_gradient, _ = reference(kind, case, **KINDS[kind])
    losses, gradient = run(kind, case, device, **KINDS[kind])
    assert np.isfinite(losses).all()
    assert_close(losses, expected_losses)
    assert_close(gradient, expected_gradient)


@each_kind
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 5e-4), (torch.bfloat16, 4e-3)])
def test_half_precision_rounds_only_the_gradient(kind, dtype, tolerance, device):
    case = uneven_case(kind, tokens=301 if dtype == torch.bfloat16 else 45)
    case = case._replace(logits=torch.tensor(case.logits).to(dtype).float().numpy())
    losses, gradient = run(kind, case, device, dtype, **KINDS[kind])
    expected_losses, expected_gradient, _ = reference(kind, case, **KINDS[kind])
    assert_close(losses, expected_losses)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=tolerance, atol=1e-5)


@each_kind
@pytest.mark.parametrize(("reduction", "weights"), [("none", [2, -1, 0, 0.5]), ("sum", 3.0), ("mean", 3.0)])
def test_reductions_carry_the_outer_gradient(kind, reduction, weights, device):
    case = uneven_case(kind)
    losses, gradient, _ = reference(kind, case, clamp=0.3, **KINDS[kind])
    logits, *targets = tensors(case, device)
    loss = make_loss(kind, reduction=reduction, clamp=0.3, **KINDS[kind])(logits.requires_grad_(), *targets)
    loss.backward(torch.tensor(weights, device=device))
    assert_close(loss.detach().cpu(), {"none": losses, "sum": losses.sum(), "mean": losses.mean()}[reduction])
    row_weights = np.broadcast_to(weights, 4) / (4 if reduction == "mean" else 1)
    assert_close(logits.grad.cpu(), (gradient.T * row_weights).T)


@each_kind
def test_padding_may_hold_anything(kind, device):
    case = uneven_case(kind)
    for row, (frames, count) in enumerate(zip(case.frame_counts, case.label_counts, strict=True)):
        case.logits[row, frames:], case.labels[row, count:] = np.nan, -(10**9)
        if kind != "ctc":
            case.logits[row, :, count + 1 :] = np.inf
    assert_matches_reference(kind, case, device)


@each_kind
def test_masked_tokens_and_no_labels_at_all(kind, device):
    case = make_case(kind, [4, 2], [0, 0], 9, **KINDS[kind])
    case.logits[..., :6] = -np.inf
    assert_matches_reference(kind, case, device)


@each_kind
def test_a_nan_spoils_only_its_own_row(kind, device):
    case = uneven_case(kind)
    expected_losses, expected_gradient, _ = reference(kind, case, **KINDS[kind])
    case.logits[0, 0, ..., 1] = np.nan
    losses, gradient = run(kind, case, device, **KINDS[kind])
    assert np.isnan(losses[0]) and np.isnan(gradient[0]).any()
    assert_close(losses[1:], expected_losses[1:])
    assert_close(gradient[1:], expected_gradient[1:])


@pytest.mark.parametrize(("kind", "options"), [("ctc", {}), ("tdt", {"durations": (2, 1)})])
def test_labels_that_cannot_fit_give_infinity_and_no_gradient(kind, options, device):
    case = make_case(kind, [3, 9], [4, 2], 5, **options)
    losses, gradient = assert_matches_reference(kind, case, device, **options)
    assert losses[0] == np.inf and not gradient[0].any() and gradient[1].any()


def test_two_losses_may_await_their_backward_pass(device):
    cases = [make_case("rnnt", [6, 4], [3, 2], 7, seed=seed) for seed in (1, 2)]
    inputs, loss = [tensors(case, device) for case in cases], make_loss("rnnt", reduction="sum")
    sum(loss(logits.requires_grad_(), *targets) for logits, *targets in inputs).backward()
    for case, (logits, *_) in zip(cases, inputs, strict=True):
        assert_close(logits.grad.cpu(), reference("rnnt", case)[1])


@pytest.mark.parametrize("layout", ["transposed", "unaligned"])
def test_views_of_tensors_and_targets_on_the_host(layout, device):
    case = uneven_case("rnnt", tokens=29)
    logits = torch.tensor(case.logits, device=device)
    if layout == "transposed":
        logits = logits.transpose(1, 2).contiguous().transpose(1, 2)
    else:
        logits = torch.cat([logits.new_zeros(1), logits.flatten()])[1:].view(logits.shape)
    labels = torch.tensor(case.labels, device=device).long().T.contiguous().T
    loss = make_loss("rnnt", reduction="sum")
    loss(logits.requires_grad_(), labels, case.frame_counts.tolist(), case.label_counts).backward()
    assert_close(logits.grad.cpu(), reference("rnnt", case)[1])
