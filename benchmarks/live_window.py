"""The live word error rate of a model without caches, for several shapes of the sliding window.

    python benchmarks/live_window.py MANIFEST --speakers 1255 1686 3663 --device cuda

Choose the shape on speakers that the model was not trained on and will not be scored on.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import tachy
from accuracy import Corpus, live_texts, report, texts_of
from tachy.live import windowed

SHAPES = [(4, 1, 0.8), (5, 1, 0.8), (7, 1, 0.8), (5, 1.2, 0.6), (5, 0.8, 1)]
"""Seconds of window, hop and lookahead."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--speakers", nargs="+", help="use only the lines with one of these as `speaker`")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    lines = [json.loads(line) for line in options.manifest.read_text().splitlines()]
    chosen = [
        n for n, line in enumerate(lines) if not options.speakers or line["speaker"] in options.speakers
    ]
    corpus = Corpus(options.manifest, chosen)
    with tachy.load(options.model, options.device) as recognizer:
        joined = recognizer.transcribe(np.concatenate(corpus.clips)).text
        offline = corpus.wer_points(texts_of(recognizer, corpus.clips))
        report("offline", wer_points=offline, joined_wer_points=corpus.wer_points([joined]))
        for shape in SHAPES:
            windowed.WINDOW_SECONDS, windowed.HOP_SECONDS, windowed.LOOKAHEAD_SECONDS = shape
            report("live", shape=shape, wer_points=corpus.wer_points(live_texts(recognizer, corpus.clips)))


if __name__ == "__main__":
    main()
