"""transformers' Parakeet in bf16, from host arrays to text, on the same weights.

Its own feature extractor needs librosa and pads in Python, so it gets a faster one that runs on the GPU.
Its clips are sorted by length outside the timer, and it is not asked for word times.
"""

import statistics
import sys
import time
from functools import cache

import numpy as np
import torch
import transformers
from end_to_end import seven_second_clips

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE

FIRST_BATCH_SIZE = 256


class CappedTdt(transformers.ParakeetForTDT):
    """transformers caps the symbols on a frame for RNN-T but not for TDT. With seeded weights some row then
    stays on one frame for ever, and its whole batch runs ten times as long as real speech would."""

    def _update_model_kwargs_for_generation(self, *arguments, **options):
        state = super()._update_model_kwargs_for_generation(*arguments, **options)
        earlier = 0 if self._symbols_at_frame is None else self._symbols_at_frame
        symbols = (earlier + 1) * (self._step_durations[-1] == 0)
        capped = symbols >= self.max_symbols_per_step
        self._symbols_at_frame = symbols * ~capped
        state["encoder_frame_idxs"] = state["encoder_frame_idxs"] + capped
        self._encoder_finished = state["encoder_frame_idxs"] >= state["encoder_valid_lengths"]
        return state


class Peer:
    def __init__(self, model: str, checkpoint: Checkpoint) -> None:
        self._head, self._vocabulary = checkpoint.config.head, checkpoint.vocabulary
        kind = CappedTdt if self._head.durations else transformers.ParakeetForRNNT
        self._model = kind.from_pretrained(model, dtype=torch.bfloat16).cuda().eval()
        self._window, self._bank = (
            torch.tensor(checkpoint.weights[f"preprocessor.featurizer.{name}"]).cuda()
            for name in ("window", "fb")
        )

    @torch.inference_mode()
    def transcribe(self, clips: list) -> list[str]:
        blank = self._head.blank
        features, mask = self._features(clips)
        output = self._model.generate(
            input_features=features.bfloat16(),
            attention_mask=mask,
            decoder_start_token_id=blank,
            pad_token_id=blank,
            suppress_tokens=list(range(blank + 1, self._head.outputs)) or None,
        )
        rows, surfaces = output.sequences.cpu().numpy(), self._vocabulary.surfaces
        return ["".join([surfaces[token] for token in row[row < blank].tolist()]).strip() for row in rows]

    def _features(self, clips: list) -> tuple[torch.Tensor, torch.Tensor]:
        samples = torch.zeros(len(clips), max(map(len, clips)), device="cuda")
        for row, clip in zip(samples, clips, strict=True):
            row[: len(clip)].copy_(torch.from_numpy(clip), non_blocking=True)
        samples[:, 1:] -= 0.97 * samples[:, :-1]
        spectrum = torch.stft(samples, 512, 160, 400, self._window, pad_mode="constant", return_complex=True)
        features = (self._bank @ spectrum.abs().square() + 2**-24).log().transpose(1, 2)
        counts = torch.tensor([len(clip) // 160 for clip in clips], device="cuda")[:, None, None]
        mask = torch.arange(features.shape[1], device="cuda")[:, None] < counts
        centred = (features - (features * mask).sum(1, keepdim=True) / counts) * mask
        return centred / ((centred.square().sum(1, keepdim=True) / (counts - 1)).sqrt() + 1e-5), mask[..., 0]


def measure(model: str, checkpoint: Checkpoint, arrays: list) -> dict:
    transformers.logging.set_verbosity_error()
    peer = Peer(model, checkpoint)
    clips = sorted(arrays, key=len, reverse=True)

    def speed(size: int) -> int:
        started = time.perf_counter()
        for first in range(0, len(clips), size):
            peer.transcribe(clips[first : first + size])
        return round(sum(map(len, clips)) / SAMPLE_RATE / (time.perf_counter() - started))

    @cache
    def best_speed(size: int) -> int:
        """Of two passes, as the first also tunes kernels for each new shape. 0 if the size is too large."""
        try:
            speeds[size] = [speed(size), speed(size)]
        except RuntimeError as error:
            print(f"transformers failed at batch size {size}: {str(error)[:100]}", file=sys.stderr)
            return 0
        print(f"transformers at batch size {size}: {speeds[size]}", file=sys.stderr, flush=True)
        return max(speeds[size])

    times = []
    for clip in seven_second_clips(arrays)[:12]:
        started = time.perf_counter()
        peer.transcribe([clip])
        times.append(1000 * (time.perf_counter() - started))

    speeds, best = {}, FIRST_BATCH_SIZE
    while best_speed(best) < best_speed(2 * best) and best < len(clips):
        best *= 2
    while best > 1 and not 0 < best_speed(best // 2) <= best_speed(best):
        best //= 2
    return {
        "version": transformers.__version__,
        "times_real_time": best_speed(best),
        "best_batch_size": best,
        "passes_by_batch_size": speeds,
        "one_clip_median_ms": round(statistics.median(times[2:]), 1),
        "one_clip_fastest_ms": round(float(np.min(times)), 1),
    }
