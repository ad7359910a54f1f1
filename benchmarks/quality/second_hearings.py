"""What second hearings recover and what they cost: a line of JSON for each set, without and with them.

    python benchmarks/quality/second_hearings.py SPEECH_FOLDER --device cuda

empty          excerpts that got no words
heard_seconds  the audio that the device was given
warned         recordings with a warning

docs/accuracy.md describes the sets and the other figures.
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tachy
from quality.cuts import score_cuts
from quality.made_up import MADE_UP
from quality.scores import score
from quality.sets import SETS, Recording, read
from tachy.audio import SAMPLE_RATE
from tachy_engines.checkpoints import DEFAULT_MODEL

RECORDED = (
    "interviews", "calls", "common-voice", "common-voice-joined", "multilingual", "multilingual-joined",
    "noise", "music",
)  # fmt: skip
WITH_SCORED_CUTS = ("read-on", "interviews", "interviews-tuning")


class Meter:
    """Counts the samples that reach the device."""

    def __init__(self, recognizer: tachy.Recognizer) -> None:
        self.samples = 0
        recognizer.scheduler.on_batch(self._count)

    def _count(self, report) -> None:
        self.samples += report.samples


def measure(
    recognizer: tachy.Recognizer, meter: Meter, name: str, recordings: list[Recording], again: bool
) -> dict:
    audio = [recording.samples for recording in recordings]
    before = meter.samples
    transcripts = list(recognizer.transcribe_many(audio, second_hearings=again))
    line = {"set": name, "second_hearings": again, "recordings": len(recordings)}
    line["heard_seconds"] = round((meter.samples - before) / SAMPLE_RATE, 1)
    line["warned"] = sum(bool(transcript.warnings) for transcript in transcripts)
    if name == "excerpts":
        line["empty"] = sum(not transcript.words for transcript in transcripts)
    else:
        line |= score(recordings, [transcript.text for transcript in transcripts])
    if name in WITH_SCORED_CUTS:
        line |= score_cuts(recognizer, recordings, transcripts)
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--sets", nargs="+", choices=[*MADE_UP, *SETS], default=[*MADE_UP, *RECORDED])
    parser.add_argument("--clips", default="sample", help="the folder to make sets from: train, for tuning")
    options = parser.parse_args()
    with tachy.load(options.model, options.device) as recognizer:
        meter = Meter(recognizer)
        for name in options.sets:
            if name in MADE_UP:
                recordings = MADE_UP[name](read(options.speech / options.clips))
            else:
                recordings = SETS[name](options.speech)
            for again in (False, True):
                line = measure(recognizer, meter, name, recordings, again)
                print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
