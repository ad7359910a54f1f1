"""The RNN-T, TDT and CTC losses, for torch tensors, NumPy arrays and CUDA arrays. Needs the `train` extra."""

from tachy_engines.lattice.losses import CtcLoss, RnntLoss, TdtLoss
from tachy_engines.lattice.problem import LossInputError

__all__ = ["CtcLoss", "LossInputError", "RnntLoss", "TdtLoss"]
