"""The GPU behind the seam. Three streams work at once, ordered by events:

upload:  pinned samples -htod-> device
encode:                         -dtod-> encoder -dtod->
decode:                                   [decoder, joint, advance]* -dtoh-> pinned tokens
"""

import threading
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Chunks, Clip, Tokens
from tachy_engines.batch_shapes import round_up
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.chunk_size import hop_seconds
from tachy_engines.cuda.buckets import row_counts
from tachy_engines.cuda.build_check import check_once
from tachy_engines.cuda.clip_encoder import open_clip_encoder
from tachy_engines.cuda.decode_buffers import DecodeBuffers
from tachy_engines.cuda.decode_loop import DecodeLoop
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.lanes import Lanes
from tachy_engines.cuda.live_encoder import LiveEncoder
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.runtime import honouring
from tachy_engines.cuda.stream_queue import Work
from tachy_engines.cuda.voices import VoiceBuffers
from tachy_engines.errors import ModelError
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions
from tachy_engines.progress import progress
from tachy_engines.speakers import head_for

HOP_SECONDS = 0.96

# Replicas on one card start and stop in turn: each measures its free memory, and freeing upsets a capture.
_CARD_LOCKS: defaultdict[int, threading.RLock] = defaultdict(threading.RLock)


class BufferSet:
    """One batch's buffers and events. While it is under way, it is that batch's step."""

    def __init__(
        self,
        gpu: Gpu,
        index: int,
        first_frame: int,
        decode: DecodeBuffers,
        voices: VoiceBuffers,
        idle: "deque[BufferSet]",
    ) -> None:
        self.index = index
        self.first_frame = first_frame
        """Where its part of the encoder's output starts."""
        self.decode, self.voices = decode, voices
        self.uploaded, self.encoder_done, self.downloaded = gpu.event(), gpu.event(), gpu.event()
        self.decoding: Work
        self._idle = idle

    def encoded(self) -> bool:
        return self.encoder_done.query()

    def done(self) -> bool:
        return self.decoding.done()

    def result(self) -> list[Tokens | ModelError]:
        self.decoding.wait()
        tokens = self.decode.tokens()
        self.voices.add_to(tokens)
        self._idle.append(self)
        return tokens


class CudaBackend:
    depth = 3
    """One batch decodes, one encodes, and one is packed and uploaded."""
    uses_host_cores = False

    def __init__(
        self,
        checkpoint: Checkpoint,
        index: int,
        options: EngineOptions,
        plan_root: Path | None = None,
        *,
        warm: bool = True,
    ) -> None:
        """Without `warm`, a packed encoder that has run before prepares each shape at its first use."""
        self._config = checkpoint.config
        self.hop_seconds = hop_seconds(checkpoint.config, options.chunk_ms, HOP_SECONDS)
        self._card_lock = _CARD_LOCKS[index]
        self._sets: list[BufferSet] = []
        with self._card_lock:
            self.gpu = Gpu(index)
            try:
                self.device = f"cuda:{index} ({self.gpu.name})"
                plans = Plans(
                    checkpoint,
                    options.precision or "fp16",
                    self.gpu.name,
                    plan_root,
                    architecture=self.gpu.architecture,
                )
                with honouring(plans.precision):
                    self._start(plans, options, warm)
                check_once(self, plans, options)
            except BaseException:
                self.close()
                raise

    def _start(self, plans: Plans, options: EngineOptions, warm: bool) -> None:
        gpu, config = self.gpu, self._config
        free_at_first = gpu.free_bytes()
        self.live = LiveLayout.of(config, options.max_streams)
        self.upload_stream, self.encode_stream = gpu.stream(), gpu.stream()
        self.encoder = encoder = open_clip_encoder(gpu, plans, options, self.live)
        self.loop = DecodeLoop(gpu, plans)
        live = self._live_encoder = self.live and LiveEncoder(gpu, plans, self.live)
        live_counts = live.row_counts if live else []
        self.live_rows = max(live_counts, default=0)

        self.shapes, self.packing, self.buckets = encoder.shapes, encoder.packing, encoder.buckets
        scratch_bytes = max(encoder.scratch_bytes(), live.scratch_bytes() if live else 0)
        scratch = gpu.allocate(scratch_bytes)
        live_frames = self.live_rows * self.live.chunk_frames if self.live else 0
        frames = round_up(max(encoder.batch_frames, live_frames), 256)
        decode_counts = row_counts(max(self.live_rows, *(shape.rows for shape in self.shapes)))

        # The encoders' output goes to the tensor that the joint reads; each set has a part of it.
        self._frame_bytes = config.head.joint_width * plans.dtype.itemsize
        self._dtype = plans.dtype
        self._encoded = gpu.allocate(self.depth * frames * self._frame_bytes)
        outputs = [self._encoded + index * frames * self._frame_bytes for index in range(self.depth)]
        self._idle: deque[BufferSet] = deque()
        head, decode, voices = head_for(plans.checkpoint), None, None
        for index in range(self.depth):
            decode = DecodeBuffers(gpu, decode_counts[-1], frames, config.head.max_symbols, decode)
            voices = VoiceBuffers(gpu, frames, head.width if head else 0, plans.dtype, voices)
            self._idle.append(BufferSet(gpu, index, index * frames, decode, voices, self._idle))
        assert decode and voices
        self._sets += self._idle

        encoder.connect(outputs, voices.address, scratch, self.encode_stream)
        slots = self.live.slots if self.live else 0
        self.loop.connect(decode_counts, self._encoded, self.depth * frames, decode, slots)

        engines = [*encoder.engines, self.loop.decoder, self.loop.joint, *([live.engine] if live else [])]
        self.plan_files = {engine.name: engine.plan for engine in engines} | encoder.files
        if warm or live or not (self.packing and all(engine.compiled for engine in engines)):
            steps = len(self.buckets) + len(live_counts) + len(decode_counts)
            with progress(f"Preparing {steps} batch shapes on {gpu.name}", steps) as done:
                encoder.warm_up(done)
                if live:
                    live.prepare(outputs, scratch, self.encode_stream, done)
                self.loop.warm_up(done)
            for engine in engines:
                engine.save_kernels()
        # Another process may have freed memory meanwhile.
        self._memory_bytes = max(free_at_first - gpu.free_bytes(), scratch_bytes)

    def step(self, clips: Sequence[Clip]) -> BufferSet:
        buffers, frames = self._idle[0], self._config.encoder.frames
        bucket, places = self.encoder.stage(buffers.index, clips, self.upload_stream)
        self._encode(buffers, self.encoder.lanes, bucket)
        counts = np.array([frames(len(clip.samples)) for clip in clips])
        buffers.voices.download(clips, places, counts, self.encode_stream)
        buffers.decode.describe(buffers.first_frame + places, counts, [clip.phrases for clip in clips])
        return self._decode(buffers, live=False)

    def step_live(self, chunks: Chunks) -> BufferSet:
        assert self._live_encoder
        buffers, chunk_frames = self._idle[0], self._live_encoder.layout.chunk_frames
        rows, counts = self._live_encoder.stage(buffers.index, chunks, self.upload_stream)
        self._encode(buffers, self._live_encoder.lanes, rows)
        places = buffers.first_frame + np.arange(len(counts)) * chunk_frames
        buffers.decode.describe(places, counts, chunks.phrases, chunks.numbers * chunk_frames, chunks.slots)
        return self._decode(buffers, live=True)

    def read_encoded(self, step: BufferSet, frames: int, row: int = 0) -> NDArray[np.float32]:
        """One row of a finished step's encoder output. For checks: it waits for the copy."""
        address = self._encoded + step.decode.place(row) * self._frame_bytes
        return self.gpu.read(address, (frames, self._config.head.joint_width), self._dtype).astype(np.float32)

    def memory_bytes(self) -> int:
        return self._memory_bytes

    def close(self) -> None:
        if not hasattr(self, "gpu"):
            return
        with self._card_lock:
            gpu = self.gpu
            # Streams, events and kernels have to go while their context is still current.
            for buffers in self._sets:
                vars(buffers).clear()
            vars(self).clear()
            self._memory_bytes = 0
            gpu.close()

    def _encode(self, buffers: BufferSet, lanes: Lanes, shape: Hashable) -> None:
        buffers.uploaded.record(self.upload_stream)
        self.encode_stream.wait_for_event(buffers.uploaded)
        lanes.launch(buffers.index, shape)

    def _decode(self, buffers: BufferSet, *, live: bool) -> BufferSet:
        buffers.encoder_done.record(self.encode_stream)
        buffers.decoding = self.loop.enqueue(
            buffers.decode, buffers.encoder_done, buffers.downloaded, live=live
        )
        return self._idle.popleft()
