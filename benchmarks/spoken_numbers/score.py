"""Judge the number filters on the speech that `speak.py` made.

    python benchmarks/spoken_numbers/score.py FOLDER [--model ID] [--device cuda] [--no-live]

Prints each miss on standard error, and one JSON object on standard output.
"""

import argparse
import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from whisper_normalizer.english import EnglishNumberNormalizer

import tachy
from tachy_engines.checkpoints import DEFAULT_MODEL

HELD_OUT_EVERY = 4
"""Every fourth sentence was not looked at while the rules were written."""
MESSAGE_SAMPLES = 1600
FINALIZE_EVERY = {"live": 0, "live, finalized every 3 s": 30}
"""In messages."""
NUMBER_WORD = re.compile(
    r"\b(?P<large>hundred|thousand)\b"
    r"|\b(?P<pair>ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b"
    r"|(?P<digit>\d|\b(?:zero|oh?|one|two|three|four|five|six|seven|eight|nine|[\u0370-\u052f]+)\b)",
    re.IGNORECASE,
)
"""It owes nothing to the filter's own idea of a number. A word in another alphabet is taken for a digit."""
TIME_SPAN = re.compile(r"\d+\.\d to \d+\.\d s")
"""Where a warning says that words may be missing."""
DIGITS_OF = {"large": 3, "pair": 2, "digit": 1}

_in_figures = EnglishNumberNormalizer()


def read_rows(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()]


def bare(text):
    """Without capitals, and without the marks that are not part of a number."""
    text = re.sub(r"\b([ap])\.? ?m\b", r"\1m", text.lower().replace("kilometre", "kilometer"))
    text = re.sub(r"(?<!\d)[-.,:]|[-.,:](?!\d)|[?!]", " ", text)
    return " ".join(re.sub(r"(met|lit)re", r"\1er", text).split())


def heard_rightly(heard, row):
    """The words are those spoken, with each number in words or in figures of any style."""

    def content(text):
        return re.sub(r"\W", "", _in_figures(bare(text)).replace("one", "1"))

    return content(heard) in (content(row["text"]), content(row["written"]))


def score_sentences(recognizer, folder):
    rows = read_rows(folder, "sentences")
    files = [folder / row["audio_filepath"] for row in rows]
    results = zip(
        rows,
        recognizer.transcribe_many(files),
        recognizer.transcribe_many(files, numbers="digits"),
        strict=True,
    )
    report = {
        part: dict.fromkeys(("sentences", "heard rightly", "right unfiltered", "right"), 0)
        for part in ("seen", "held out")
    }
    for number, (row, heard, filtered) in enumerate(results, start=1):
        part = "seen" if number % HELD_OUT_EVERY else "held out"
        report[part]["sentences"] += 1
        if heard_rightly(heard.text, row):
            right = bare(filtered.text) == bare(row["written"])
            report[part]["heard rightly"] += 1
            report[part]["right unfiltered"] += bare(heard.text) == bare(row["written"])
            report[part]["right"] += right
            if not right:
                print(f"{part}: {heard.text} -> {filtered.text} (wanted: {row['written']})", file=sys.stderr)
    return report


def live_messages(recognizer, file, finalize_every):
    """The text of every result of a stream that is fed in real time, and last what its finals add up to."""
    samples, rate = soundfile.read(file, dtype="float32")
    samples, results = np.pad(samples, (0, rate)), []
    with recognizer.stream(endpointing=0.3, redact="numbers") as stream, ThreadPoolExecutor(1) as reader:
        reading, opened = reader.submit(results.extend, stream), time.monotonic()
        for number, start in enumerate(range(0, len(samples), MESSAGE_SAMPLES), start=1):
            time.sleep(max(0, opened + start / rate - time.monotonic()))
            stream.feed(samples[start : start + MESSAGE_SAMPLES])
            if finalize_every and number % finalize_every == 0:
                stream.finalize()
        stream.finish()
        reading.result()
    return [*(result.text for result in results), " ".join(one.text for one in results if one.is_final)]


def digits_in(text):
    return sum(DIGITS_OF[found.lastgroup] for found in NUMBER_WORD.finditer(text))


def count_leaks(name, rows, messages):
    """`messages` has some texts for each row. Digits count wherever they stand in a text, in a row or not."""
    worst = [max(texts, key=digits_in) for texts in messages]
    for row, text in zip(rows, worst, strict=True):
        if digits_in(text) and name:
            print(f"{name}: {row['audio_filepath']}: {text}", file=sys.stderr)
    return {
        "numbers": len(rows),
        "messages": sum(map(len, messages)),
        "three digits show": sum(digits_in(text) >= 3 for text in worst),
        "any digit shows": sum(digits_in(text) >= 1 for text in worst),
    }


def score_secrets(recognizer, folder, live):
    rows = read_rows(folder, "secrets")
    files = [folder / row["audio_filepath"] for row in rows]
    unfiltered = [[one.text] for one in recognizer.transcribe_many(files)]
    texts = [
        [one.text, *(TIME_SPAN.sub("", warning) for warning in one.warnings)]
        for one in recognizer.transcribe_many(files, redact="numbers")
    ]
    report = {"unfiltered": count_leaks(None, rows, unfiltered), "file": count_leaks("file", rows, texts)}
    with ThreadPoolExecutor(recognizer.max_streams) as streams:
        runs = {
            name: [streams.submit(live_messages, recognizer, file, every) for file in files]
            for name, every in (FINALIZE_EVERY.items() if live else ())
        }
    return report | {
        name: count_leaks(name, rows, [one.result() for one in run]) for name, run in runs.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--no-live", action="store_true", help="streams take a CPU very long")
    options = parser.parse_args()
    with tachy.load(options.model, options.device) as recognizer:
        sentences = score_sentences(recognizer, options.folder)
        secrets = score_secrets(recognizer, options.folder, not options.no_live)
    print(json.dumps({"sentences": sentences, "secrets": secrets}))


if __name__ == "__main__":
    main()
