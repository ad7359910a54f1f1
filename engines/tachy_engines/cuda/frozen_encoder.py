"""The frozen encoder alone on the GPU, with its output brought back to the host."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Clip
from tachy_engines.batch_shapes import longest_clip
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.cuda.build_check import CLIP, difference
from tachy_engines.cuda.clip_encoder import open_clip_encoder
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.runtime import WAY_OUT, honouring
from tachy_engines.cuda.staging import Staging
from tachy_engines.errors import ModelError
from tachy_engines.graphs.encoder import output_frames
from tachy_engines.options import EngineOptions
from tachy_engines.progress import progress


class CudaFrozenEncoder:
    def __init__(self, checkpoint: Checkpoint, index: int, options: EngineOptions) -> None:
        self._config = checkpoint.config
        self.longest = longest_clip(checkpoint.config, options.max_clip_seconds)
        self._gpu = Gpu(index)
        try:
            plans = Plans(
                checkpoint, options.precision or "fp16", self._gpu.name, architecture=self._gpu.architecture
            )
            with honouring(plans.precision):
                self._start(plans, options)
        except BaseException:
            self.close()
            raise

    def _start(self, plans: Plans, options: EngineOptions) -> None:
        gpu, config = self._gpu, self._config
        self._encoder = encoder = open_clip_encoder(gpu, plans, options, None, frozen=True)
        self._stream = gpu.stream()
        frames = max(rows * self._frames(samples) for rows, samples in (*encoder.shapes, *encoder.buckets))
        frames = max(frames, encoder.batch_frames)
        self._output = Staging(gpu, {"encoded": (plans.dtype, (frames, config.encoder.width))})
        encoder.connect([self._output.device], 0, gpu.allocate(encoder.scratch_bytes()), self._stream)
        with progress(f"Preparing the encoder on {gpu.name}", len(encoder.buckets)) as done:
            encoder.warm_up(done)
        for engine in encoder.engines:
            engine.save_kernels()
        self._check_shapes_agree()

    def encode(self, clips: Sequence[Clip]) -> list[NDArray[np.float32]]:
        waiting = sorted(range(len(clips)), key=lambda row: -len(clips[row].samples))
        outputs: dict[int, NDArray[np.float32]] = {}
        while waiting:
            shape = next(one for one in self._encoder.shapes if one.samples >= len(clips[waiting[0]].samples))
            rows, waiting = waiting[: shape.rows], waiting[shape.rows :]
            outputs.update(zip(rows, self._encode_batch([clips[row] for row in rows]), strict=True))
        return [outputs[row] for row in range(len(clips))]

    def close(self) -> None:
        gpu = self._gpu
        vars(self).clear()  # Streams and kernels have to go while their context is still current.
        gpu.close()

    def _check_shapes_agree(self) -> None:
        """Each shape has kernels of its own. The clip goes last, behind rows that call for the shape."""
        samples, buckets = np.load(CLIP) / np.float32(32768), self._encoder.buckets
        clip = Clip(samples[: buckets[0].samples])
        expected = self._encode_batch([clip])
        for rows, length in buckets:
            actual = self._encode_batch([Clip(np.resize(samples, length))] * (rows - 1) + [clip])[-1:]
            if fault := difference("encoder", actual, expected):
                raise ModelError(f"Two batch shapes disagree: {fault}. Use --device cpu. {WAY_OUT}")

    def _encode_batch(self, clips: list[Clip]) -> list[NDArray[np.float32]]:
        bucket, places = self._encoder.stage(0, clips, self._stream)
        self._encoder.lanes.launch(0, bucket)
        ends = places + [self._frames(len(clip.samples)) for clip in clips]
        encoded = self._output.host["encoded"][: max(ends[-1], 1)]
        self._output.download(encoded.nbytes, self._stream)
        self._stream.synchronize()
        outputs = [encoded[first:end].astype(np.float32) for first, end in zip(places, ends, strict=True)]
        if not all(np.isfinite(output).all() for output in outputs):
            raise ModelError("The encoder's numbers overflowed on this audio. Use --precision fp32.")
        return outputs

    def _frames(self, samples: int) -> int:
        return output_frames(self._config, samples, frozen=True)
