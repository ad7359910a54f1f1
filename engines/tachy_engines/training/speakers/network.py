"""A speaker head as it is trained, with the norms that its stored form has folded in."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tachy_engines.speakers.head import Floats

NORM_EPSILON = 1e-5
"""That of torch's batch norm."""


class Design(NamedTuple):
    layers: tuple[int, ...] = tuple(range(8))
    widths: tuple[int, ...] = (384, 1024, 128)
    dropout: float = 0.55
    learning_rate: float = 3.5e-3
    weight_decay: float = 0.6
    scale: float = 26.0
    """Of the cosines in the softmax. The greater, the more it dwells on the most similar voices."""
    margin: float = 0.15
    repulsion: float = 25.0
    """The weight of a loss on any likeness of two voices in one clip, which comes from what they share."""


class Network(nn.Module):
    def __init__(self, design: Design, encoder_width: int) -> None:
        super().__init__()
        sizes = [len(design.layers) * encoder_width, *design.widths]
        self.dropout = design.dropout
        self.dense = nn.ModuleList(nn.Linear(*pair, bias=False) for pair in pairwise(sizes))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in sizes[1:-1])
        # On whole spans. It leaves the vectors of different voices with no common part.
        self.norms.append(nn.BatchNorm1d(sizes[-1], affine=False))

    def forward(self, inputs: Tensor, pooling: Tensor) -> Tensor:
        """[rows, frames, inputs] and [rows, spans, frames] to a direction for each span."""
        x = functional.dropout(inputs.flatten(0, 1), self.dropout, self.training)
        with torch.autocast(x.device.type, x.dtype, enabled=x.dtype != torch.float32):
            for dense, norm in zip(self.dense[:-1], self.norms[:-1], strict=True):
                x = functional.silu(norm(dense(x)))
            x = self.dense[-1](x)
        pooled = self.norms[-1]((pooling @ x.float().unflatten(0, inputs.shape[:2])).flatten(0, 1))
        return functional.normalize(pooled).unflatten(0, pooling.shape[:2])

    @torch.no_grad()
    def folded(self, mean: Tensor, deviation: Tensor) -> tuple[tuple[Floats, Floats], ...]:
        """Plain dense layers, for inputs that have not been standardised with `mean` and `deviation`."""
        layers = []
        for index, (dense, norm) in enumerate(zip(self.dense, self.norms, strict=True)):
            state = norm.state_dict()
            gain = (state["running_var"] + NORM_EPSILON).rsqrt() * state.get("weight", 1)
            weight = dense.get_parameter("weight") * gain[:, None]
            bias = state.get("bias", 0) - state["running_mean"] * gain
            # Rounded first, so that the bias takes away just what the stored weights make of the mean.
            weight = (weight if index else weight / deviation).half().float()
            bias = bias if index else bias - (weight * mean).sum(1)
            layers.append((np.asarray(weight.cpu()), np.asarray(bias.cpu())))
        return tuple(layers)
