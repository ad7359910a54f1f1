"""What the losses take and what they refuse."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from support.lattice_reference import make_case, reference
from support.lattice_runs import KINDS, assert_close, make_loss, tensors
from tachy.losses import LossInputError, RnntLoss, TdtLoss


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float16, 1e-3), (np.float32, 1e-5), (np.float64, 1e-12)]
)
def test_numpy_arrays(kind, dtype, tolerance):
    case = make_case(kind, [8, 5], [3, 1], 6, **KINDS[kind])
    case = case._replace(logits=np.asfortranarray(case.logits, dtype))
    loss, gradient = make_loss(kind, **KINDS[kind]).with_gradient(*case)
    losses, expected, _ = reference(kind, case, **KINDS[kind])
    assert gradient.dtype == dtype
    assert_close(loss, losses.mean(), tolerance)
    assert_close(gradient, expected / 2, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_threads_do_not_change_the_result(kind, monkeypatch):
    from tachy_engines.lattice import cpu_lattice

    case, loss = make_case(kind, [31, 17, 5], [6, 4, 0], 9, **KINDS[kind]), make_loss(kind, **KINDS[kind])
    alone = loss.with_gradient(*case)
    monkeypatch.setattr(cpu_lattice, "_LOGITS_PER_TASK", 100)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    shared = loss.with_gradient(*case)
    assert shared[0] == alone[0] and np.array_equal(shared[1], alone[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": np.zeros((2, 6, 5), np.float32)}, r"logits has shape \(2, 6, 5\)"),
        ({"logits": np.zeros((2, 0, 4, 5), np.float32)}, "no empty axis"),
        ({"logits": np.zeros((2, 6, 3, 5), np.float32)}, "3 labels need 4"),
        ({"logits": np.zeros((2, 6, 4, 5), np.int32)}, "logits holds"),
        ({"labels": np.zeros((3, 3), np.int32)}, "with a batch of 2"),
        ({"labels": np.zeros((2, 3), np.float32)}, "labels holds .*float32"),
        ({"labels": np.array([[0, 4, 1], [0, 0, 0]])}, r"labels\[0, 1\] is 4.*other than the blank"),
        ({"labels": np.array([[0, 1, 1], [5, 0, 0]])}, r"labels\[1, 0\] is 5"),
        ({"labels": np.array([[0, 1, -1], [0, 0, 0]])}, r"labels\[0, 2\] is -1"),
        ({"frame_counts": np.array([6])}, "one count for each of the 2 rows"),
        ({"frame_counts": np.array([6, 7])}, r"frame_counts\[1\] is 7. Use 1 to 6"),
        ({"frame_counts": np.array([0, 6])}, r"frame_counts\[0\] is 0"),
        ({"label_counts": np.array([4, 1])}, r"label_counts\[0\] is 4. Use 0 to 3"),
        ({"label_counts": np.array([1, -1])}, r"label_counts\[1\] is -1"),
    ],
)
def test_bad_batches_are_refused(change, message, device):
    case = make_case("rnnt", [6, 4], [3, 2], 5)._replace(**change)
    with pytest.raises(LossInputError, match=message):
        RnntLoss()(*tensors(case, device))
    with pytest.raises(LossInputError, match=message):
        RnntLoss().with_gradient(*(case if device == "cpu" else tensors(case, device)))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda case: RnntLoss(reduction="average"), "Unknown reduction"),
        (lambda case: RnntLoss(clamp=-1), "clamp is -1"),
        (lambda case: RnntLoss(fastemit=float("nan")), "fastemit is nan"),
        (lambda case: RnntLoss(clamp=None), "clamp is None"),
        (lambda case: RnntLoss(fastemit="0.1"), "fastemit is '0.1'"),
        (lambda case: TdtLoss([1], sigma=None), "sigma is None"),
        (lambda case: TdtLoss(5), "durations is 5"),
        (lambda case: TdtLoss([]), "durations is empty"),
        (lambda case: TdtLoss([0]), "at least one above 0"),
        (lambda case: TdtLoss([1, 1]), "distinct"),
        (lambda case: TdtLoss([0, 1.5]), "counts of frames"),
        (lambda case: TdtLoss(range(5)).with_gradient(*case), "logits has 5 outputs"),
        (lambda case: RnntLoss(blank=5).with_gradient(*case), "blank is 5"),
        (lambda case: RnntLoss().with_gradient(*case, stream=1), "A stream was given"),
        (lambda case: RnntLoss().with_gradient(*case._replace(labels=[[1, 2, 3], [1]])), "differ in length"),
        (lambda case: RnntLoss()(*case), "use with_gradient"),
    ],
)
def test_bad_settings_are_refused(attempt, message):
    with pytest.raises(LossInputError, match=message):
        attempt(make_case("rnnt", [6, 4], [3, 2], 5))


def test_logits_changed_before_the_backward_pass_are_noticed(device):
    leaf, *targets = tensors(make_case("rnnt", [6, 4], [3, 2], 5), device)
    logits = leaf.requires_grad_() + 1
    loss = RnntLoss()(logits, *targets)
    logits.add_(torch.ones_like(logits))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("form", [np.array, torch.tensor, iter])
def test_durations_may_be_any_list_of_integers(form):
    case = make_case("rnnt", [6, 4], [3, 2], 5)
    case = case._replace(logits=np.concatenate([case.logits, case.logits[..., :2]], axis=-1))
    assert TdtLoss(form([0, 1])).with_gradient(*case)[0] == TdtLoss([0, 1]).with_gradient(*case)[0] < np.inf


def test_a_loss_that_is_kept_lets_go_of_its_logits_after_the_backward_pass():
    leaf, *targets = tensors(make_case("rnnt", [6, 4], [3, 2], 5), "cpu")
    logits = leaf.requires_grad_() + 1
    storage, loss = StorageWeakRef(logits.untyped_storage()), RnntLoss()(logits, *targets)
    del logits
    assert not storage.expired()
    loss.backward()
    assert storage.expired()


WITHOUT_NUMBA = """
import sys, torch
sys.modules["numba"] = None
from tachy.losses import CtcLoss
from tachy_engines.errors import OptionError

for attempt in (CtcLoss(), CtcLoss().with_gradient):
    try:
        attempt(torch.zeros(1, 2, 3), [[0]], [2], [1])
    except OptionError as error:
        print(error)
"""


def test_the_absence_of_numba_is_explained():
    run = subprocess.run([sys.executable, "-c", WITHOUT_NUMBA], capture_output=True, text=True)
    assert run.stdout.count("pip install '.[train]'") == 2, run.stderr
