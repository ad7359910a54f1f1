"""A speaker head, from the outputs of the layers that it reads."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.layers import affine, silu
from tachy_engines.speakers import SpeakerHead


def speaker_vectors(outputs: Sequence[Value], head: SpeakerHead) -> Value:
    """[..., head.width], from one [..., encoder width] for each of `head.layers`.

    Frames do not see each other, so they may come in any arrangement, and padding needs no mask.
    """
    (weight, bias), *later = head.dense
    parts = np.split(weight, len(head.layers), axis=1)  # A product for each spares copying them together.
    x = reduce(add, (affine(output, part) for output, part in zip(outputs, parts, strict=True))) + bias
    for weight, bias in later:
        x = affine(silu(x), weight, bias)
    return x
