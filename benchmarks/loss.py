"""Time the RNN-T loss, forward plus backward, beside torchaudio's on one GPU.

    python benchmarks/loss.py [--output results.json]

Every row has full length and logits are standard normal. The timer (CUDA events, median) covers the call
and `backward()`, input checks included. Memory is torch's peak beyond the inputs; both losses allocate
through torch alone. The floor is one read of the logits and one write of the gradient, timed as a copy.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

import torch
import torchaudio

from tachy.losses import CtcLoss, RnntLoss, TdtLoss

SHAPES = [(32, 250, 80, 1025), (32, 500, 150, 29), (32, 250, 80, 29)]
REQUIRED_RATIO = 1.5


def milliseconds(work, repeats=20):
    times = []
    for _ in range(3 + repeats):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times[3:])


def measure(loss, logits, targets):
    def work():
        logits.grad = None
        value = loss(logits, *targets)
        value.backward()
        return value

    logits.grad = None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    value = work().item()
    memory = (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.no_grad():
        forward = milliseconds(lambda: loss(logits, *targets), 5)
    return {"ms": milliseconds(work), "forward_ms": forward, "mb": memory, "loss": value}


def torch_ctc(logits, *targets):
    scores = logits.log_softmax(-1).transpose(0, 1)
    return torch.nn.functional.ctc_loss(scores, *targets, blank=logits.shape[-1] - 1, reduction="none").mean()


def compare(batch, frames, labels, tokens):
    targets = (
        torch.randint(tokens - 1, (batch, labels), dtype=torch.int32, device="cuda"),
        torch.full((batch,), frames, dtype=torch.int32, device="cuda"),
        torch.full((batch,), labels, dtype=torch.int32, device="cuda"),
    )
    lattice = (batch, frames, labels + 1)
    runs = [
        ("torchaudio", torchaudio.functional.rnnt_loss, (*lattice, tokens), torch.float32),
        ("tachy", RnntLoss(), (*lattice, tokens), torch.float32),
        ("tachy unchecked", RnntLoss(validate=False), (*lattice, tokens), torch.float32),
        ("tachy fp16", RnntLoss(), (*lattice, tokens), torch.float16),
        ("tachy TDT", TdtLoss(range(5)), (*lattice, tokens + 5), torch.float32),
        ("torch CTC", torch_ctc, (batch, frames, tokens), torch.float32),
        ("tachy CTC", CtcLoss(), (batch, frames, tokens), torch.float32),
    ]
    results = {}
    for name, loss, shape, dtype in runs:
        torch.manual_seed(0)
        logits = torch.randn(shape, device="cuda").to(dtype)
        floor = milliseconds(logits.clone)
        results[name] = result = measure(loss, logits.requires_grad_(), targets) | {"floor_ms": floor}
        print(
            f"  {name:16} {result['ms']:7.3f} ms (forward {result['forward_ms']:6.3f})"
            f" {result['ms'] / floor:6.1f} x floor {result['mb']:7.0f} MB  loss {result['loss']:.3f}"
        )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path)
    output = parser.parse_args().output
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, torchaudio {torchaudio.__version__}")
    report, passed = {}, True
    for shape in SHAPES:
        print("batch {}, {} frames, {} labels, {} tokens".format(*shape))
        results = report["x".join(map(str, shape))] = compare(*shape)
        ours, theirs = results["tachy"], results["torchaudio"]
        ratio = theirs["ms"] / ours["ms"]
        met = ratio >= REQUIRED_RATIO and ours["mb"] <= theirs["mb"]
        met &= abs(ours["loss"] / theirs["loss"] - 1) < 1e-4
        print(f"  {ratio:.1f} times torchaudio's speed: {'met' if met else 'NOT MET'}")
        passed &= met
    if output:
        output.write_text(json.dumps(report, indent=1))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
