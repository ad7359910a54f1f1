"""Scores a model on real speech, as files and live. It prints one line of JSON for each set and mode.

    python benchmarks/quality SPEECH_FOLDER --device cuda --texts texts

wer_points     the word error rate in percent; the mean over languages where a set has several
lost           reference words deleted in runs of four or more
words_written  for the sets that hold no speech
language_*     for a set in several languages: how often the reported one is right, and of how many clips

docs/accuracy.md describes the folder and its sets.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tachy
from quality.modes import live_transcript, transcribe_sets
from quality.scores import language_score, score
from quality.sets import SETS, Recording
from tachy.audio import SAMPLE_RATE
from tachy_engines.checkpoints import DEFAULT_MODEL

MODES = ("file", "live")


def save_texts(path: Path, recordings: list[Recording], transcripts: list[tachy.Transcript]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for recording, transcript in zip(recordings, transcripts, strict=True):
            line = {
                "name": recording.name,
                "language": recording.language,
                "reference": recording.text,
                "text": transcript.text,
                "words": [
                    [word.word, round(word.start, 2), round(word.end, 2), round(word.confidence, 2)]
                    for word in transcript.words
                ],
            }
            print(json.dumps(line, ensure_ascii=False), file=file)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--recordings", type=int, help="use only the first so many of each set")
    parser.add_argument("--chunk-ms", type=int)
    parser.add_argument("--endpointing", type=float, help="in seconds")
    parser.add_argument("--texts", type=Path, help="a folder for references, texts and word times")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    sets = {name: SETS[name](options.speech)[: options.recordings] for name in options.sets}
    stream_options = {} if options.endpointing is None else {"endpointing": options.endpointing}
    with tachy.load(options.model, options.device, chunk_ms=options.chunk_ms) as recognizer:
        ways = {"file": recognizer.transcribe, "live": partial(live_transcript, recognizer, **stream_options)}
        for mode in options.modes:
            for name, transcripts in transcribe_sets(ways[mode], sets):
                recordings = sets[name]
                minutes = round(sum(len(r.samples) for r in recordings) / SAMPLE_RATE / 60, 1)
                line = {"set": name, "mode": mode, "recordings": len(recordings), "minutes": minutes}
                line |= score(recordings, [t.text for t in transcripts])
                if mode == "file":
                    line |= language_score(recordings, transcripts)
                print(json.dumps(line), flush=True)
                if options.texts:
                    save_texts(options.texts / f"{name}.{mode}.jsonl", recordings, transcripts)


if __name__ == "__main__":
    main()
