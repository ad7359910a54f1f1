"""Each stage alone, with nothing overlapped, on the batches that the scheduler makes."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing

import numpy as np
from classic_loop import ClassicLoop

from tachy.scheduler.clip_queue import ClipQueue, PackedQueue
from tachy_engines.backend import Clip
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE, ConformerConfig
from tachy_engines.cuda.backend import CudaBackend
from tachy_engines.cuda.buckets import row_counts
from tachy_engines.options import EngineOptions

DENSE_FP16_FLOPS = 989e12
"""The data sheet's figure for an H100 SXM or an H200."""


def measure(checkpoint: Checkpoint, options: EngineOptions, arrays: list) -> dict:
    with closing(CudaBackend(checkpoint, 0, options)) as backend:
        figures = _measure(backend, checkpoint, [a for a in arrays if len(a) <= backend.shapes[-1].samples])
    if isinstance(checkpoint.config.encoder, ConformerConfig):
        flops = _encoder_flops(checkpoint, arrays)
        figures["gflop_per_audio_second"] = round(flops / 1e9, 1)
        figures["floor_ms_per_hour"] = round(flops * 3600e3 / DENSE_FP16_FLOPS, 1)
    return figures


def _batches(backend: CudaBackend, arrays: list) -> Iterator[list[Clip]]:
    shapes, packing = backend.shapes, backend.packing
    queue = PackedQueue(shapes, packing) if packing else ClipQueue(shapes, patience=len(arrays))
    for order, array in enumerate(arrays):
        queue.add(Clip(array), Future(), order)
    while batch := queue.take():
        yield [request.clip for request in batch.requests]


def _measure(backend: CudaBackend, checkpoint: Checkpoint, arrays: list) -> dict:
    frames_of = checkpoint.config.encoder.frames
    classic, spent, tally = ClassicLoop(backend, checkpoint.config.head), Counter(), Counter()
    sizes = row_counts(max(shape.rows for shape in backend.shapes))

    def timed(stage, work, stream=None):
        started = time.perf_counter()
        result = work()
        if stream:
            stream.synchronize()
        spent[stage] += time.perf_counter() - started
        return result

    def run(clips: list[Clip]) -> None:
        step = backend.step(clips)
        step.result()
        lane, loop = step.index, backend.loop
        bucket, places = timed("pack", lambda: backend.encoder.stage(lane, clips, backend.upload_stream))
        timed("upload", lambda: None, backend.upload_stream)
        timed("encode", lambda: backend.encoder.lanes.launch(lane, bucket), backend.encode_stream)
        timed(
            "decode", lambda: loop.enqueue(step.decode, step.encoder_done, step.downloaded, live=False).wait()
        )
        results = timed("unpack", step.decode.tokens)

        places = step.first_frame + places
        counts = np.array([frames_of(len(clip.samples)) for clip in clips])
        classic.bind(next(size for size in sizes if size >= len(clips)))
        history, steps = timed("classic decode", lambda: classic.decode(places, counts))
        same = sum(
            np.array_equal(c[c >= 0], tokens.ids) for c, tokens in zip(history.T, results, strict=True)
        )
        encoded = bucket if backend.packing else bucket.rows * frames_of(bucket.samples)
        tally.update(steps=steps, same=same, frames=int(counts.sum()), encoded=encoded)

    for clips in _batches(backend, arrays):
        run(clips)
    seconds = sum(map(len, arrays)) / SAMPLE_RATE
    return {
        "ms_per_hour": {stage: round(total * 3600e3 / seconds, 1) for stage, total in spent.items()},
        "decode_against_classic": round(spent["classic decode"] / spent["decode"], 2),
        "share_of_clips_with_the_classic_loops_tokens": round(tally["same"] / len(arrays), 3),
        "steps_per_audio_second": round(tally["steps"] / seconds, 2),
        "padding": round(1 - tally["frames"] / tally["encoded"], 3),
    }


def _encoder_flops(checkpoint: Checkpoint, arrays: list) -> float:
    """For an audio second of these clips, with no padding: two for each multiply-add."""
    config, weights = checkpoint.config.encoder, checkpoint.weights
    frames = np.array([config.frames(len(array)) for array in arrays])
    width, channels, bands = config.width, config.subsampling_channels, config.mel.bands
    layer = 4 * width * config.feed_forward_width + 7 * width * width + 9 * width
    subsampling = (
        channels * bands * (18 + (9 + channels) * 5 / 8) + weights["encoder.pre_encode.out.weight"].size
    )
    per_frame = config.layers * layer + subsampling + weights["joint.enc.weight"].size
    attention = config.layers * 3 * width * (frames**2).sum()
    return 2 * (per_frame * frames.sum() + attention) * SAMPLE_RATE / sum(map(len, arrays))
