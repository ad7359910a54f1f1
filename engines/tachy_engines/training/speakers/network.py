"""A speaker head as it is trained, with the norm that its stored form has folded in.

It is one linear layer. With hidden layers, a head fits a few thousand voices closely, and tells new ones
apart less well.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tachy_engines.speakers.head import Floats


class Network(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(inputs, width, bias=False)
        # It leaves the vectors of different voices with no common part.
        self.norm = nn.BatchNorm1d(width, affine=False)

    def forward(self, means: Tensor) -> Tensor:
        """The mean of each span's frames, [rows, spans, inputs], to its direction."""
        return functional.normalize(self.norm(self.dense(means.flatten(0, 1)))).unflatten(0, means.shape[:2])

    @torch.no_grad()
    def folded(self, mean: Tensor, deviation: Tensor) -> tuple[Floats, Floats]:
        """A plain weight and bias, for inputs that have not been standardised with `mean` and `deviation`."""
        state = self.norm.state_dict()
        gain = (state["running_var"] + self.norm.eps).rsqrt()
        # Rounded first, so that the bias takes away just what the stored weights make of the mean.
        weight = (self.dense.weight * gain[:, None] / deviation).half().float()
        bias = -state["running_mean"] * gain - (weight * mean).sum(1)
        return np.asarray(weight.cpu()), np.asarray(bias.cpu())
