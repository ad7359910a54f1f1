"""The whole process of `tachy transcribe` on the sample clip: first with an empty cache, then with that one.

    python benchmarks/start_up.py MODEL [--device cuda] [--cache FOLDER]

Download the model first. A --cache that is already full skips the first start's work.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

from tachy.audio import sample_clip_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--cache")
    parser.add_argument("--runs", type=int, default=4)
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "tachy.cli", "transcribe", sample_clip_path()]
    command += ["--model", arguments.model, "--device", arguments.device]
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "TACHY_CACHE_DIR": arguments.cache or empty}
        for run in range(arguments.runs):
            started = time.perf_counter()
            text = subprocess.check_output(command, env=environment, text=True).strip()
            seconds = round(time.perf_counter() - started, 2)
            print(json.dumps({"run": run, "seconds": seconds, "text": text}), flush=True)


if __name__ == "__main__":
    main()
