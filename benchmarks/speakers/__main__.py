"""Scores speaker labels. It prints one line of JSON for each set and mode.

    python benchmarks/speakers SPEECH_FOLDER --device cuda --save gpu --throughput
    python benchmarks/speakers SPEECH_FOLDER --device cpu --sets calls --modes found --against gpu

wrong_percent   of the words whose true speaker is known, those under another
counts_right    recordings in which as many speakers were found as there are
agree_percent   of the words that this run shares with a saved one, those with the very same label

The modes are a file with the count `found` or `given`, and a `live` stream with the count found.
docs/speakers.md describes the sets.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tachy
from quality.modes import live_transcript
from speakers.scores import UNKNOWN, Conversation, Turn, true_speakers, wrong_words
from speakers.sets import SETS, TUNING_SETS
from speakers.throughput import throughput
from tachy_engines.checkpoints import DEFAULT_MODEL

AT_ONCE = 16
MODES: dict[str, Callable[[tachy.Recognizer, Conversation], tachy.Transcript]] = {
    "found": lambda recognizer, talk: recognizer.transcribe(talk.samples, speakers="auto"),
    "given": lambda recognizer, talk: recognizer.transcribe(talk.samples, speakers=talk.count),
    "live": lambda recognizer, talk: live_transcript(recognizer, talk.samples, speakers="auto"),
}

Labelled = tuple[Conversation, list[tachy.Word]]


def label(recognizer: tachy.Recognizer, mode: str, talks: Iterator[Conversation]) -> Iterator[Labelled]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        while some := list(islice(talks, AT_ONCE)):
            transcripts = pool.map(lambda talk: MODES[mode](recognizer, talk), some)
            for talk, transcript in zip(some, transcripts, strict=True):
                yield talk._replace(samples=None), transcript.words


def score(results: list[Labelled]) -> dict:
    known = wrong = counts_right = 0
    for talk, words in results:
        truth, labels = true_speakers(talk.turns, words), [word.speaker for word in words]
        known += int((truth != UNKNOWN).sum())
        wrong += wrong_words(truth, labels)
        counts_right += len(set(labels)) == talk.count
    percent = round(100 * wrong / max(known, 1), 2)
    return {
        "recordings": len(results),
        "words": known,
        "wrong_percent": percent,
        "counts_right": counts_right,
    }


def agreement(results: Iterable[Labelled], saved: dict) -> dict:
    shared = same = 0
    for talk, words in results:
        theirs = true_speakers([Turn(speaker, text=word) for word, *_, speaker in saved[talk.name]], words)
        shared += int((theirs != UNKNOWN).sum())
        same += int((theirs == [word.speaker for word in words]).sum())
    return {"shared_words": shared, "agree_percent": round(100 * same / max(shared, 1), 2)}


def save(results: Iterable[Labelled], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = {talk.name: [(*word[:3], word.speaker) for word in words] for talk, words in results}
    path.write_text(json.dumps(rows))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision")
    parser.add_argument("--threads", type=int, help="for the CPU")
    parser.add_argument("--sets", nargs="*", choices=SETS | TUNING_SETS, default=list(SETS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--recordings", type=int, help="use only the first so many of each set")
    parser.add_argument("--save", type=Path, help="a folder for the words and their labels")
    parser.add_argument("--against", type=Path, help="a folder that another run saved")
    parser.add_argument(
        "--throughput", type=float, nargs="?", const=10, metavar="HOURS", help="by default 10"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    engine = {"precision": options.precision, "threads": options.threads}
    with tachy.load(options.model, options.device, **engine) as recognizer:
        for mode in options.modes:
            for name in options.sets:
                talks = islice((SETS | TUNING_SETS)[name](options.speech), options.recordings)
                results, file = list(label(recognizer, mode, talks)), f"{name}.{mode}.json"
                line = {"set": name, "mode": mode, **score(results)}
                if options.against:
                    line |= agreement(results, json.loads((options.against / file).read_text()))
                print(json.dumps(line), flush=True)
                if options.save:
                    save(results, options.save / file)
        if options.throughput:
            interviews = [talk.samples for talk in SETS["interviews"](options.speech)]
            print(json.dumps(throughput(recognizer, interviews, options.throughput)))


if __name__ == "__main__":
    main()
