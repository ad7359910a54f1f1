"""A published shape with seeded weights, biased so that decoding works as hard as on real speech.

    python benchmarks/seeded_model.py parakeet-tdt-0.6b-v3 FOLDER

The folder is in transformers' format, so that tachy and that peer load the very same weights.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
from seeding.shapes import PUBLISHED_SHAPES
from seeding.transformers_format import write_transformers
from seeding.weights import seeded_vocabulary, seeded_weights

BIASES = {
    "parakeet-tdt-0.6b-v3": [6.5, -3, 1, 0, 0, 0],
    "parakeet-rnnt-0.6b": [7.05],
    "nemotron-speech-streaming-en-0.6b": [6.75],
}
"""For blank, then for each duration. They aim at 5 tokens an audio second, and for TDT at 6 to 7 steps."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shape", choices=BIASES)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    config = PUBLISHED_SHAPES[arguments.shape]
    weights = seeded_weights(config, seed=0)
    weights["joint.out.bias"][config.head.blank :] = BIASES[arguments.shape]
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    write_transformers(config, weights, seeded_vocabulary(config.head.blank).pieces, arguments.output)


if __name__ == "__main__":
    main()
