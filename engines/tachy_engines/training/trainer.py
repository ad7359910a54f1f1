"""The project's one trainer. A step never waits for the GPU."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tachy_engines.checkpoints.checkpoint import Weights
from tachy_engines.config import ModelConfig
from tachy_engines.errors import DeviceError, OptionError
from tachy_engines.lattice.losses import CtcLoss, RnntLoss, TdtLoss
from tachy_engines.training.batches import Example, TrainingBatch, collate, draw_groups
from tachy_engines.training.trainable import TrainableHead

REPORTS = 50
"""How many times in a run the loss is read back."""
_TDT_SIGMA = 0.02
"""What the published TDT models were trained with."""
_JOINT_VALUES = {"cpu": 200_000_000, "cuda": 2_000_000_000}
"""The most hidden values and logits in a batch's joint."""
_BYTES_PER_JOINT_VALUE = 16


@dataclass(frozen=True)
class Recipe:
    steps: int
    learning_rate: float
    batch_clips: int
    weight_decay: float = 0.0
    dropout: float = 0.1
    ctc_weight: float = 0.3
    seed: int = 0

    def rate(self, step: int) -> float:
        """A linear warm-up, then a cosine down to a fiftieth."""
        warm_up = (step + 1) / min(200, math.ceil(self.steps / 10))
        return self.learning_rate * min(warm_up, 0.51 + 0.49 * math.cos(math.pi * step / self.steps))


class Trainer:
    """Starts from `weights`, or from scratch. The result is a running average of the weights."""

    def __init__(self, config: ModelConfig, weights: Weights | None, recipe: Recipe, device: str) -> None:
        torch.manual_seed(recipe.seed)
        self._recipe, self._device, self._blank = recipe, torch.device(device), config.head.blank
        self.head = TrainableHead(config, recipe.dropout)
        if weights is not None:
            self.head.load(weights)
        self.head.to(device)
        self._parameters = list(self.head.parameters())
        self._average = [parameter.detach().clone() for parameter in self._parameters]
        self._optimizer = torch.optim.AdamW(
            self._parameters, betas=(0.9, 0.98), weight_decay=recipe.weight_decay, fused=True
        )
        on_gpu = self._device.type == "cuda"
        fast = on_gpu and torch.cuda.get_device_capability(device)[0] >= 8
        self._joint_dtype = torch.bfloat16 if fast else torch.float32
        self._transducer = (
            TdtLoss(
                config.head.durations, blank=self._blank, sigma=_TDT_SIGMA, reduction="none", validate=False
            )
            if config.head.durations
            else RnntLoss(blank=self._blank, reduction="none", validate=False)
        )
        self._ctc = CtcLoss(blank=self._blank, reduction="none", validate=False)
        self.steps_taken = 0

    def run(
        self,
        examples: Sequence[Example],
        report: Callable[[int, float], None],
        should_stop: Callable[[], object] = lambda: False,
    ) -> dict[str, NDArray[np.float32]]:
        """The trained weights. `report` is told the steps taken and the recent loss for each label."""
        recipe = self._recipe
        groups = draw_groups(examples, recipe.batch_clips, self._most_nodes(), recipe.seed)
        losses = []
        with _tensor_cores():
            for step in range(1, recipe.steps + 1):
                # An adapter has a stride of two, and should learn both phases.
                losses.append(
                    self.step(collate(next(groups), self._blank, step % 2 if self.head.adapter else 0))
                )
                last = should_stop() or step == recipe.steps
                if last or step % math.ceil(recipe.steps / REPORTS) == 0:
                    loss, losses = torch.stack(losses).mean().item(), []
                    if not math.isfinite(loss):
                        raise OptionError(f"Training diverged by step {step}. Use a lower --learning-rate.")
                    report(step, loss)
                if last:
                    break
        with torch.no_grad():
            torch._foreach_copy_(self._parameters, self._average)  # type: ignore[arg-type]
        return self.head.export()

    def step(self, batch: TrainingBatch) -> Tensor:
        self._optimizer.param_groups[0]["lr"] = self._recipe.rate(self.steps_taken)
        self.steps_taken += 1
        transducer, auxiliary = self.losses(batch)
        (transducer + self._recipe.ctc_weight * auxiliary).backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        with torch.no_grad():
            torch._foreach_lerp_(self._average, self._parameters, max(0.003, self.steps_taken**-0.7))  # type: ignore[arg-type]
        return transducer.detach()

    def losses(self, batch: TrainingBatch) -> tuple[Tensor, Tensor | float]:
        """The transducer's loss and the auxiliary one, for each label."""

        def per_label(losses: Tensor) -> Tensor:
            # A row whose labels cannot fit has an infinite loss and no gradient.
            return losses.nan_to_num(nan=math.nan, posinf=0.0).sum() / max(batch.labels, 1)

        head, counts, longest = self.head, batch.feature_counts, batch.longest
        if head.adapter:
            counts, longest = (counts + 1) // 2, (longest + 1) // 2
        heard = head.hear(batch.features, batch.feature_counts)[:, :longest]
        labels, label_counts = batch.history[:, 1:].contiguous(), batch.label_counts.contiguous()
        logits = head.logits(heard, batch.history, self._joint_dtype)
        transducer = per_label(self._transducer(logits, labels, counts, label_counts))
        if head.ctc is None or not self._recipe.ctc_weight:
            return transducer, 0.0
        # Two CTC frames for each of the adapter's, as fast speech has more letters than those could hold.
        letters = head.ctc(heard).reshape(len(heard), 2 * longest, -1)
        return transducer, per_label(self._ctc(letters, labels, batch.feature_counts, label_counts))

    def _most_nodes(self) -> int:
        """In the frozen encoder's frames."""
        values, head = _JOINT_VALUES[self._device.type], self.head.config
        if self._device.type == "cuda":
            values = min(values, torch.cuda.mem_get_info(self._device)[0] // _BYTES_PER_JOINT_VALUE)
        return values // (head.joint_width + head.outputs) * (2 if self.head.adapter else 1)


@contextmanager
def _tensor_cores() -> Iterator[None]:
    allowed, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = allowed


@contextmanager
def training_on(device: str, threads: int | None) -> Iterator[None]:
    """Check that torch can use a device named by `resolve_devices`, and explain its running out of memory."""
    if device != "cpu" and not torch.cuda.is_available():
        raise DeviceError(
            "This build of torch cannot use the GPU. Install one for CUDA, or use --device cpu."
        )
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    except torch.OutOfMemoryError:
        raise DeviceError("The GPU is out of memory. Use fewer or shorter clips, or --device cpu.") from None
    finally:
        torch.set_num_threads(before)
