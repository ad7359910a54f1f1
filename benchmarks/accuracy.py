"""What boosting does to the word error rate, on one loaded model.

    python benchmarks/accuracy.py MANIFEST --background OTHER_MANIFEST --device cuda

It boosts 100 rare words of the transcripts among 900 distractors, which come from --background, with both
stages and with the greedy step alone.
"""

import argparse
import json
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import tachy
from boost_scoring import rare_list, stages
from tachy.audio import read_audio
from tachy.batch.manifest import read_manifest
from tachy.filters.respelling import RespellingFilter
from tachy.text.wer import choose_normalizer, count_errors


class Corpus:
    def __init__(self, manifest: Path, chosen: Container[int] | None = None) -> None:
        entries = [entry for n, entry in enumerate(read_manifest(manifest)) if chosen is None or n in chosen]
        self.texts = [entry.text for entry in entries]
        with ThreadPoolExecutor() as pool:
            self.clips = list(pool.map(read_audio, [entry.source for entry in entries]))
        self._normalizer = choose_normalizer(self.texts)

    def wer_points(self, hypotheses: list[str]) -> float:
        """Of one hypothesis for each clip, or of one for them all."""
        references = self.texts if len(hypotheses) == len(self.texts) else [" ".join(self.texts)]
        return round(100 * count_errors(zip(references, hypotheses, strict=True), self._normalizer).wer, 2)


def texts_of(recognizer: tachy.Recognizer, clips: list, **options) -> list[str]:
    return [transcript.text for transcript in recognizer.transcribe_many(clips, **options)]


def boosting(
    recognizer: tachy.Recognizer, corpus: Corpus, plain: list[str], background: Path, lists: int
) -> dict:
    other_texts = [entry.text for entry in read_manifest(background)]

    def boosted(listed):
        with patch.object(RespellingFilter, "rewrite", lambda _, words, count, __: (words[:count], count)):
            greedy = texts_of(recognizer, corpus.clips, boost=listed)
        return greedy, texts_of(recognizer, corpus.clips, boost=listed)

    return stages(
        corpus.texts, plain, [rare_list(corpus.texts, other_texts, n) for n in range(lists)], boosted
    )


def report(check: str, **figures) -> None:
    print(json.dumps({"check": check, **figures}), flush=True)


def run_checks(recognizer: tachy.Recognizer, corpus: Corpus, options: argparse.Namespace) -> None:
    plain = texts_of(recognizer, corpus.clips)
    report(
        "clips", devices=recognizer.scheduler.devices, clips=len(plain), wer_points=corpus.wer_points(plain)
    )
    report("boosting", **boosting(recognizer, corpus, plain, options.background, options.lists))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument(
        "--background", type=Path, required=True, help="a manifest whose words say what is rare"
    )
    parser.add_argument("--model", default="starter")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--clips", type=int, help="use only the first so many")
    parser.add_argument("--lists", type=int, default=5, help="random lists to boost")
    options = parser.parse_args()
    corpus = Corpus(options.manifest, range(options.clips) if options.clips else None)
    with tachy.load(options.model, options.device, threads=options.threads) as recognizer:
        run_checks(recognizer, corpus, options)


if __name__ == "__main__":
    main()
