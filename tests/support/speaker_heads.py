"""Seeded speaker heads, for any FastConformer."""

from itertools import pairwise

import numpy as np

from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.speakers import HEAD_FILE, SpeakerHead
from tachy_engines.speakers.head import encoder_marks, write_head


def seeded_head(checkpoint, layers=(0, 1), widths=(24, 16), seed=0):
    random = np.random.default_rng(seed)

    def draw(*shape):
        return (random.normal(size=shape) / shape[-1] ** 0.5).astype(np.float16).astype(np.float32)

    sizes = pairwise([len(layers) * checkpoint.config.encoder.width, *widths])
    dense = tuple((draw(outputs, inputs), draw(outputs)) for inputs, outputs in sizes)
    return SpeakerHead(tuple(layers), dense, encoder_marks(checkpoint, layers))


def with_head(checkpoint, folder, **shape):
    """The model, saved in `folder` with a seeded head and read from there. The folder serves as `--model`."""
    save_folder(checkpoint, folder)
    write_head(seeded_head(checkpoint, **shape), folder / HEAD_FILE)
    return load_checkpoint(folder)


def naive_vectors(outputs, head):
    """What the head makes of its layers' outputs, in float64."""
    x = np.concatenate(outputs, axis=-1, dtype=np.float64)
    for index, (weight, bias) in enumerate(head.dense):
        x = (x / (1 + np.exp(-x)) if index else x) @ weight.T + bias
    return x
