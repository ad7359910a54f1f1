"""Align a manifest's clips, joined into one recording, and count the words inside their own clip's span.

    python benchmarks/alignment.py MANIFEST [--model starter] [--device cuda] [--clips N]

A second pass spoils the text: every tenth clip's words are left out, and five clips later a sentence that
is not spoken there is put in. A word is inside if both its start and its end are.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import soundfile

from tachy.alignment.aligner import LOW_CONFIDENCE, Alignment
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.encoder import open_encoder
from tachy_engines.lattice.head import Head
from tachy_engines.options import EngineOptions

REQUIRED_SHARE = 0.99


def join(entries, path):
    """Each clip's text and span."""
    clips, start = [], 0.0
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
        for entry in entries:
            file.write(read_audio(entry.source))
            clips.append((entry.text, (start, file.frames / SAMPLE_RATE)))
            start = file.frames / SAMPLE_RATE
    return clips


def spoil(clips):
    for index, clip in enumerate(clips):
        if index % 10 != 2:
            yield clip
        if index % 10 == 7:
            yield " ".join(reversed(clips[index - 4][0].split())), None


def score(clips, transcript):
    spans = [span for text, span in clips for _ in text.split()]
    spoken = [(word, span) for word, span in zip(transcript.words, spans, strict=True) if span]
    absent = [word for word, span in zip(transcript.words, spans, strict=True) if not span]
    scores = {
        "words": len(spoken),
        "inside": sum(start <= word.start and word.end <= end for word, (start, end) in spoken) / len(spoken),
        "spoken_but_low_confidence": sum(word.confidence < LOW_CONFIDENCE for word, _ in spoken)
        / len(spoken),
    }
    if absent:
        scores["absent_words"] = len(absent)
        scores["absent_and_low_confidence"] = sum(word.confidence < LOW_CONFIDENCE for word in absent) / len(
            absent
        )
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--clips", type=int)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    checkpoint, options = load_checkpoint(arguments.model), EngineOptions(threads=arguments.threads)
    head, report = Head(checkpoint, options), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        open_encoder(checkpoint, arguments.device, options) as encoder,
    ):
        recording = Path(folder) / "joined.wav"
        clips = join(read_manifest(arguments.manifest)[: arguments.clips], recording)
        for name, written in (("exact", clips), ("spoilt", list(spoil(clips)))):
            started = time.perf_counter()
            transcript = Alignment(checkpoint, "\n".join(text for text, _ in written)).run(
                recording, encoder, head
            )
            report[name] = score(written, transcript) | {"wall_seconds": time.perf_counter() - started}
    report["audio_seconds"] = transcript.duration
    report["peak_resident_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
    print(json.dumps(report, indent=1))
    return 0 if report["exact"]["inside"] >= REQUIRED_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
