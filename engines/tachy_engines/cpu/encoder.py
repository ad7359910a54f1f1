"""The encoder over whole clips, on the CPU."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Clip
from tachy_engines.batch_shapes import longest_clip, round_up
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.cpu.session import open_session
from tachy_engines.graphs.encoder import encoder_graph, output_frames
from tachy_engines.options import EngineOptions

MOST_PADDING = SAMPLE_RATE // 4
"""Padding costs a CPU as much as speech, so clips that differ by more samples are run apart."""
GROUP_SAMPLES = 20 * SAMPLE_RATE
"""Matrix products are at full speed well before this much audio, and more only takes memory."""


class Heard(NamedTuple):
    encoded: NDArray[np.float32]
    voices: NDArray[np.float32] | None
    """The speaker head's vectors, if the clip asked for them and the model has a head."""


class CpuEncoder:
    def __init__(
        self,
        checkpoint: Checkpoint,
        options: EngineOptions,
        *,
        frozen: bool = False,
        root: Path | None = None,
    ) -> None:
        self._config = checkpoint.config
        self._frozen = frozen
        # Padding moves the last bits of some sums, and rounding to bytes would make that another text.
        self._group_samples = 0 if options.precision == "int8" else GROUP_SAMPLES
        self.longest = longest_clip(checkpoint.config, options.max_clip_seconds)
        self._session = open_session(
            checkpoint,
            {"graph": "encoder", "samples": self.longest, "frozen": frozen},
            lambda arithmetic: encoder_graph(checkpoint, arithmetic, self.longest, frozen=frozen),
            options,
            root,
        )
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        self._outputs = [
            "encoded",
            *(out.name for out in self._session.get_outputs() if out.name == "voices"),
        ]

    def encode(self, clips: Sequence[Clip]) -> list[NDArray[np.float32]]:
        """[frames, width] for each clip."""
        return [row.encoded for row in self.hear(clips)]

    def hear(self, clips: Sequence[Clip]) -> list[Heard]:
        outputs: dict[int, Heard] = {}
        for rows in self._similar_lengths(clips):
            outputs.update(zip(rows, self._hear_together([clips[row] for row in rows]), strict=True))
        return [outputs[row] for row in range(len(clips))]

    def encode_together(self, clips: Sequence[Clip]) -> list[NDArray[np.float32]]:
        return [row.encoded for row in self._hear_together(clips)]

    def _hear_together(self, clips: Sequence[Clip]) -> list[Heard]:
        lengths = [len(clip.samples) for clip in clips]
        width = round_up(max(*lengths, 1), self._config.encoder.frame_samples)
        samples = np.zeros((len(clips), width), np.float32)
        for row, clip in zip(samples, clips, strict=True):
            row[: len(clip.samples)] = clip.samples
        inputs = {
            "samples": samples,
            "lengths": np.array(lengths, np.int32),
            "prompts": np.array([clip.prompt for clip in clips], np.int32),
        }
        encoded, *voices = self._session.run(self._outputs, {name: inputs[name] for name in self._inputs})
        counts = [output_frames(self._config, length, frozen=self._frozen) for length in lengths]
        return [
            Heard(encoded[row, :count], voices[0][row, :count] if voices and clip.voices else None)
            for row, (clip, count) in enumerate(zip(clips, counts, strict=True))
        ]

    def close(self) -> None:
        del self._session

    def _similar_lengths(self, clips: Sequence[Clip]) -> Iterator[list[int]]:
        group: list[int] = []
        for row in sorted(range(len(clips)), key=lambda row: -len(clips[row].samples)):
            longest = len(clips[group[0]].samples) if group else 0
            full = (len(group) + 1) * longest > self._group_samples
            if full or longest - len(clips[row].samples) > MOST_PADDING:
                yield group
                group = []
            group.append(row)
        if group:
            yield group
