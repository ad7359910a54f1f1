"""The seam between the service and a device: samples in, tokens out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tachy_engines.errors import ModelError
from tachy_engines.live_layout import LiveLayout
from tachy_engines.phrase_graph import PhraseGraph

Samples = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Clip:
    """One row of a batch: finite mono samples at 16 kHz, scaled to ±1."""

    samples: Samples
    phrases: PhraseGraph | None = None
    prompt: int = 0
    """The language prompt's index, for models that have one."""
    voices: bool = False
    """Whether to return the speaker head's vectors, for models that have one."""


class Chunks(NamedTuple):
    """The next chunk of each of some live streams. A slot appears once, and its chunks come in order."""

    samples: Samples
    """[rows, chunk samples], finite. The caller may overwrite them once the step has started."""
    slots: NDArray[np.int64]
    numbers: NDArray[np.int64]
    """Number 0 starts the slot afresh."""
    heard: NDArray[np.int64]
    """Samples that each stream has had so far. Only at its end are they too few for the chunk."""
    phrases: Sequence[PhraseGraph | None]
    prompts: Sequence[int]


class Tokens(NamedTuple):
    """What one row emitted, in order."""

    ids: NDArray[np.int32]
    frames: NDArray[np.int32]
    """From the start of the clip or stream."""
    spans: NDArray[np.int32]
    """Frames that each token covers: 1 for RNN-T, the chosen duration for TDT."""
    log_probs: NDArray[np.float32]
    """The model's own, without any bonus. For a row with phrases, see PhraseGraph."""


class VoicedTokens(Tokens):
    """The answer to a clip that asked for `voices`."""

    voices: NDArray[np.float16]
    """[frames, width], from the speaker head."""


def with_voices(tokens: Tokens, voices: NDArray[np.float16]) -> VoicedTokens:
    voiced = VoicedTokens(*tokens)
    voiced.voices = voices
    return voiced


NO_TOKENS = Tokens(
    np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32)
)


class BatchShape(NamedTuple):
    rows: int
    samples: int


class Packing(NamedTuple):
    """Clips of any lengths make a batch, as long as their frames fit."""

    sizes: Sequence[int]
    """A batch costs as much as the least of these numbers of frames that holds it. They ascend."""
    frames_of: Callable[[int], int]
    """For a clip of so many samples."""


class Step(Protocol):
    """A batch on its way through the device."""

    def encoded(self) -> bool:
        """Whether the encoder is free for the next batch."""

    def done(self) -> bool: ...

    def result(self) -> Sequence[Tokens | ModelError]:
        """Wait for each row's tokens, or its own failure. Steps are collected in the order they began."""


class Backend(Protocol):
    """One model on one device. Only the thread that opened it may use it."""

    device: str
    """For people: `cpu`, or `cuda:0 (the card's name)`."""
    uses_host_cores: bool
    """Whether the model runs on the cores that also decode audio, and so is by far the slower of the two."""
    shapes: list[BatchShape]
    """The largest batch for each class of lengths, shortest class first."""
    packing: Packing | None
    """None where each clip is padded to its batch's class. Otherwise the first class has the most rows."""
    depth: int
    """How many steps may be under way at once."""
    live: LiveLayout | None
    """None unless the model keeps caches for live streams."""
    live_rows: int
    """The most chunks in one step."""
    hop_seconds: float
    """Between the windows of a live stream, for a model with no cache."""

    def step(self, clips: Sequence[Clip]) -> Step:
        """Start a batch that fits one of `shapes`, or `packing`."""

    def step_live(self, chunks: Chunks) -> Step: ...

    def memory_bytes(self) -> int:
        """The GPU memory taken at start-up, which is all that is ever taken; 0 on a CPU."""

    def close(self) -> None: ...
