"""Adapt a model as `tachy adapt` does by default, and score unseen manifests before and after.

    python benchmarks/product_speech.py products
    python benchmarks/adaptation.py products/train.jsonl products/test.jsonl [MANIFEST]... [--device cuda]

The first test manifest must lose a quarter of its WER. Adapting leaves the encoder as it was, so one
engine and one pass over the test clips serve both scores.
"""

import argparse
import json
import logging
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from tachy.adaptation.adapt import adapt_model, word_error_rate
from tachy.adaptation.clips import encode_lessons, read_lessons
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.devices import resolve_one_device
from tachy_engines.encoder import open_encoder
from tachy_engines.options import EngineOptions

REQUIRED_CUT = 0.25


def encode(manifest, checkpoint, encoder):
    def refuse(line, problem):
        sys.exit(f"{manifest}, line {line}: {problem}")

    lessons = read_lessons(manifest, checkpoint, None, refuse)
    return [
        (lesson.text, features)
        for lesson, features in encode_lessons(lessons, encoder, refuse, lambda _: None)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("tests", type=Path, nargs="+")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--output", type=Path, help="keep the adapted model here")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(relativeCreated)8.0f ms  %(message)s")
    logging.getLogger("tachy").setLevel(logging.INFO)

    checkpoint, device = load_checkpoint(arguments.model), resolve_one_device(arguments.device)
    options = EngineOptions(threads=arguments.threads)
    with nullcontext(arguments.output) if arguments.output else tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        outcome = adapt_model(checkpoint, arguments.train, Path(folder), device, options)
        print(json.dumps(outcome._asdict() | {"wall_seconds": time.perf_counter() - started}), flush=True)
        models, scores = (checkpoint, load_checkpoint(folder)), []
        with open_encoder(checkpoint, device, options) as encoder:
            for manifest in arguments.tests:
                tests = encode(manifest, checkpoint, encoder)
                before, after = (word_error_rate(model, tests, options) for model in models)
                scores.append(
                    {"manifest": str(manifest), "clips": len(tests), "before": before, "after": after}
                )
                print(json.dumps(scores[-1]), flush=True)
    return 0 if scores[0]["after"] <= (1 - REQUIRED_CUT) * scores[0]["before"] else 1


if __name__ == "__main__":
    sys.exit(main())
