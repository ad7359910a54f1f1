"""The time that second hearings add: a line of JSON for clips and one for interviews.

    python benchmarks/quality/device_time.py SPEECH_FOLDER --device cuda

Each figure is a pair, for one pass and for the default, of the best of `--rounds` runs that alternate.

heard_seconds   the audio that the device is given for one copy of the set
device_seconds  for just those clips, queued at once, so that the device never waits for the host
wall_seconds    for `transcribe_many` on the set's arrays, with the cutting and all else that the host does
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tachy
from quality.sets import SETS
from tachy.audio import SAMPLE_RATE
from tachy.scheduler import Priority
from tachy_engines.backend import Clip
from tachy_engines.checkpoints import DEFAULT_MODEL

MODES = (False, True)


def transcribe(recognizer: tachy.Recognizer, audio: list, again: bool) -> None:
    for _ in recognizer.transcribe_many(audio, second_hearings=again):
        pass


def clips_sent(recognizer: tachy.Recognizer, audio: list, again: bool) -> list[Clip]:
    with patch.object(recognizer.scheduler, "submit", wraps=recognizer.scheduler.submit) as submit:
        transcribe(recognizer, audio, again)
    return [call.args[0] for call in submit.call_args_list]


def hear(recognizer: tachy.Recognizer, clips: list[Clip]) -> None:
    for tokens in [recognizer.scheduler.submit(clip, Priority.BULK) for clip in clips]:
        tokens.exception()


def best_seconds(runs: list[Callable[[], None]], rounds: int) -> list[float]:
    times = [[] for _ in runs]
    for _ in range(rounds):
        for run, taken in zip(runs, times, strict=True):
            started = time.perf_counter()
            run()
            taken.append(time.perf_counter() - started)
    return [min(taken) for taken in times]


def measure(recognizer: tachy.Recognizer, audio: list, hours: float, rounds: int) -> dict:
    seconds = sum(map(len, audio)) / SAMPLE_RATE
    copies = max(1, round(hours * 3600 / seconds))
    sent = [clips_sent(recognizer, audio, again) for again in MODES]
    pairs = {
        "heard": [sum(len(clip.samples) for clip in clips) / SAMPLE_RATE for clips in sent],
        "device": best_seconds([partial(hear, recognizer, clips * copies) for clips in sent], rounds),
        "wall": best_seconds([partial(transcribe, recognizer, audio * copies, m) for m in MODES], rounds),
    }
    line = {"audio_hours": round(copies * seconds / 3600, 2)}
    for name, (one_pass, default) in pairs.items():
        line[f"{name}_seconds"] = [round(one_pass, 3), round(default, 3)]
        line[f"{name}_added_percent"] = round(100 * (default / one_pass - 1), 1)
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["sample", "interviews"])
    parser.add_argument("--recordings", type=int, help="use only the first so many of each set")
    parser.add_argument("--hours", type=float, default=4, help="each set is repeated to about this length")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    with tachy.load(options.model, options.device) as recognizer:
        for name in options.sets:
            audio = [recording.samples for recording in SETS[name](options.speech)[: options.recordings]]
            line = {"set": name} | measure(recognizer, audio, options.hours, options.rounds)
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
