"""What a precision costs in words: the word error rate of each manifest, as the mean of its languages.

    python benchmarks/precisions.py MANIFEST... --precision int8 [--device cpu,cpu --threads 1]

The model is not told the language. A line with no "lang" counts as English.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

import tachy
from tachy.batch.manifest import read_manifest
from tachy.text.wer import choose_normalizer, count_errors
from tachy_engines.checkpoints import DEFAULT_MODEL


def score(recognizer: tachy.Recognizer, manifest: Path) -> dict:
    entries, started = list(read_manifest(manifest)), time.process_time()
    transcripts = list(recognizer.transcribe_many(entry.source for entry in entries))
    cost = (time.process_time() - started) / sum(transcript.duration for transcript in transcripts)
    pairs = defaultdict(list)
    for entry, transcript in zip(entries, transcripts, strict=True):
        pairs[entry.language or "en"].append((entry.text, transcript.text))
    rates = {
        language: 100 * count_errors(own, choose_normalizer([], language)).wer
        for language, own in pairs.items()
    }
    return {
        "mean_wer_percent": round(statistics.mean(rates.values()), 3),
        "languages": {language: round(rate, 2) for language, rate in rates.items()},
        "cpu_seconds_per_audio_second": round(cost, 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    with tachy.load(
        given.model, given.device, precision=given.precision, threads=given.threads
    ) as recognizer:
        for manifest in given.manifests:
            figures = {"set": manifest.parent.name, "precision": given.precision}
            print(json.dumps(figures | score(recognizer, manifest)), flush=True)


if __name__ == "__main__":
    main()
