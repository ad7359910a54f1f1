"""What boosting gains and costs on a manifest, with the encoder run only once.

    python benchmarks/boost_accuracy.py MANIFEST --background OTHER_MANIFEST --features FEATURES.npz

Each list has 100 rare words of the transcripts among 900 distractors, which come from --background. Clips go
to the model whole, and all after the encoder runs on the CPU. --features keeps the encoder's output for the
next run. Try other constants, such as --set phrase_odds=0.01 base=-1, only on clips that will not be scored.
"""

import argparse
import json
import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from boost_scoring import rare_list, stages
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest
from tachy.boosting.booster import Booster, checked_phrases, default_constants
from tachy.boosting.graph import Bonuses
from tachy.boosting.near_misses import Odds
from tachy.text.detokenize import Alphabet, Speller
from tachy.text.transcript import join_words
from tachy_engines.backend import Clip
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.cpu.greedy import GreedySearch
from tachy_engines.encoder import open_encoder
from tachy_engines.lattice.head import Head
from tachy_engines.options import EngineOptions
from tachy_engines.vocabulary import Vocabulary


def features_of(entries, checkpoint, options: argparse.Namespace) -> list[np.ndarray]:
    names = [Path(entry.path).name for entry in entries]
    if options.features and options.features.exists():
        stored = np.load(options.features)
        return [stored[name] for name in names]
    if options.features and len(set(names)) < len(names):
        raise SystemExit("--features needs a file name of its own for each clip.")
    clips = [Clip(read_audio(entry.source)) for entry in entries]
    longest = math.ceil(max(len(clip.samples) for clip in clips) / SAMPLE_RATE)
    engine = EngineOptions(max_clip_seconds=longest, threads=options.threads)
    with open_encoder(checkpoint, options.device, engine) as encoder:
        features = encoder.encode(clips)
    if options.features:
        np.savez(options.features, **dict(zip(names, features, strict=True)))
    return features


def constants(settings: list[str], vocabulary: Vocabulary) -> tuple[Bonuses, Odds]:
    values = {name: float(value) for name, value in (setting.split("=") for setting in settings)}
    bonuses, odds = default_constants(vocabulary)
    for_bonuses = {name: values.pop(name) for name in asdict(bonuses) if name in values}
    return replace(bonuses, **for_bonuses), replace(odds, **values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--background", type=Path, required=True, help="its words say what is rare")
    parser.add_argument("--features", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--device", default="cpu", help="for the encoder")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--lists", type=int, default=5)
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    entries = list(read_manifest(options.manifest))
    references = [entry.text for entry in entries]
    background = [entry.text for entry in read_manifest(options.background)]
    lists = [rare_list(references, background, seed) for seed in range(options.lists)]
    checkpoint, one_thread = load_checkpoint(options.model), EngineOptions(threads=1)
    booster = Booster(checkpoint.vocabulary, constants(options.set, checkpoint.vocabulary))
    head, search = Head(checkpoint, one_thread), GreedySearch(checkpoint, one_thread)
    encoded = [head.project(clip.astype(np.float32)) for clip in features_of(entries, checkpoint, options)]
    alphabet = Alphabet(checkpoint.vocabulary, checkpoint.config.encoder.frame_samples)

    def hear(graph):
        for tokens in search.decode(encoded, [graph] * len(encoded)):
            speller = Speller(alphabet)
            yield speller.spell(tokens) + speller.open_word()

    def boosted(listed):
        boost = booster.compile(checked_phrases(listed))
        heard = list(hear(boost.graph))
        return list(map(join_words, heard)), [join_words(boost.respeller.respell(words)) for words in heard]

    print(json.dumps(stages(references, list(map(join_words, hear(None))), lists, boosted)))


if __name__ == "__main__":
    main()
