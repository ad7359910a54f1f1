"""The frozen encoder alone on the GPU, with its output brought back to the host."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Clip
from tachy_engines.batch_shapes import longest_clip
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.row_encoder import RowEncoder
from tachy_engines.cuda.runtime import honouring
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
        gpu = self._gpu
        self._encoder = encoder = RowEncoder(gpu, plans, options, None, frozen=True)
        self._buckets = encoder.buckets
        self._stream = gpu.stream()
        frames = max(rows * self._frames(samples) for rows, samples in self._buckets)
        self._output = Staging(gpu, {"encoded": (plans.dtype, (frames, self._config.encoder.width))})
        scratch = gpu.allocate(encoder.scratch_bytes())
        encoder.connect([self._output.device], 0, scratch, self._stream)
        with progress(f"Preparing the encoder on {gpu.name}", len(self._buckets)) as done:
            encoder.warm_up(done)
        encoder.engines[0].save_kernels()

    def encode(self, clips: Sequence[Clip]) -> list[NDArray[np.float32]]:
        waiting = sorted(range(len(clips)), key=lambda row: -len(clips[row].samples))
        outputs: dict[int, NDArray[np.float32]] = {}
        while waiting:
            bucket = next(b for b in self._buckets if b.samples >= len(clips[waiting[0]].samples))
            rows, waiting = waiting[: bucket.rows], waiting[bucket.rows :]
            outputs.update(zip(rows, self._encode_batch([clips[row] for row in rows]), strict=True))
        return [outputs[row] for row in range(len(clips))]

    def close(self) -> None:
        gpu = self._gpu
        vars(self).clear()  # Streams and kernels have to go while their context is still current.
        gpu.close()

    def _encode_batch(self, clips: list[Clip]) -> list[NDArray[np.float32]]:
        bucket, _ = self._encoder.stage(0, clips, self._stream)
        self._encoder.lanes.launch(0, bucket)
        encoded = self._output.host["encoded"][: len(clips) * self._frames(bucket.samples)]
        self._output.download(encoded.nbytes, self._stream)
        self._stream.synchronize()
        rows = encoded.reshape(len(clips), -1, encoded.shape[1])
        outputs = [
            row[: self._frames(len(c.samples))].astype(np.float32) for row, c in zip(rows, clips, strict=True)
        ]
        if not all(np.isfinite(output).all() for output in outputs):
            raise ModelError("The encoder's numbers overflowed on this audio. Use --precision fp32.")
        return outputs

    def _frames(self, samples: int) -> int:
        return output_frames(self._config, samples, frozen=True)
