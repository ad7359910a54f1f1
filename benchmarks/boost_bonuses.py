"""What the default bonuses of phrase boosting, and their neighbours, gain and cost.

    python benchmarks/boost_bonuses.py MANIFEST ENCODED.npz --model starter

ENCODED.npz has the encoder's output after `joint.enc`, [frames, joint width], under the file names of some
of the manifest's clips, so no encoder runs. Use clips that the model was not trained on and will not be
scored on. The manifest's other lines say which words are rare.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from boost_scoring import compare, rare_list, tally
from tachy.batch.manifest import read_manifest
from tachy.boosting import Bonuses, Booster, checked_phrases
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.cpu.greedy import GreedySearch
from tachy_engines.options import EngineOptions

STEPS = {"starting_odds": 3, "odds_per_letter": 1.4, "most": 1.25, "over_blank": 1.25}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("encoded", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--lists", type=int, default=3)
    parser.add_argument("--vary", nargs="*", choices=STEPS, default=list(STEPS))
    options = parser.parse_args()
    stored = np.load(options.encoded)
    texts = {Path(entry.path).name: entry.text for entry in read_manifest(options.manifest)}
    references = [texts.pop(name) for name in stored]
    encoded = [stored[name].astype(np.float32) for name in stored]
    lists = [rare_list(references, list(texts.values()), seed) for seed in range(options.lists)]
    checkpoint = load_checkpoint(options.model)
    search = GreedySearch(checkpoint, EngineOptions(threads=1))

    def decode(graph) -> list[str]:
        return [
            checkpoint.vocabulary.decode(row.ids) for row in search.decode(encoded, [graph] * len(encoded))
        ]

    plain = decode(None)
    before = [tally(references, plain, listed) for listed in lists]
    default = Bonuses()
    neighbours = [
        replace(default, **{name: round(getattr(default, name) * factor, 3)})
        for name in options.vary
        for factor in (1 / STEPS[name], STEPS[name])
    ]
    for bonuses in (default, *neighbours):
        booster = Booster(checkpoint.vocabulary, bonuses)
        after = [
            tally(references, decode(booster.compile(checked_phrases(listed)).graph), listed)
            for listed in lists
        ]
        print(json.dumps(asdict(bonuses) | compare(before, after)), flush=True)


if __name__ == "__main__":
    main()
