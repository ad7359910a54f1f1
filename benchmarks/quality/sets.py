"""The sets that a model is scored on, built from a folder with one NeMo manifest in each subfolder."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tachy.audio import read_audio
from tachy.batch.manifest import read_manifest

TUNING_INTERVIEWS = 2
TUNING_CALLS = 4
"""The first so many recordings are for choosing settings, and stay out of the sets that score them."""


class Recording(NamedTuple):
    name: str
    samples: np.ndarray
    """Mono, at 16 kHz."""
    text: str
    language: str
    """For scoring only: the model is not told."""


@cache
def read(folder: Path, start: int = 0, stop: int | None = None) -> list[Recording]:
    entries = read_manifest(folder / "manifest.jsonl")[start:stop]
    with ThreadPoolExecutor() as pool:
        clips = pool.map(read_audio, [entry.source for entry in entries])
    return [
        Recording(Path(entry.path).name, clip, entry.text, entry.language or "en")
        for entry, clip in zip(entries, clips, strict=True)
    ]


def joined(recordings: list[Recording]) -> list[Recording]:
    """One recording for each language, with nothing between its clips."""
    by_language = defaultdict(list)
    for recording in recordings:
        by_language[recording.language].append(recording)
    return [
        Recording(
            f"joined-{language}",
            np.concatenate([part.samples for part in parts]),
            " ".join(part.text for part in parts),
            language,
        )
        for language, parts in by_language.items()
    ]


SETS: dict[str, Callable[[Path], list[Recording]]] = {
    "sample": lambda speech: read(speech / "sample"),
    "sample-joined": lambda speech: joined(read(speech / "sample")),
    "common-voice": lambda speech: read(speech / "common-voice"),
    "common-voice-joined": lambda speech: joined(read(speech / "common-voice")),
    "multilingual": lambda speech: read(speech / "multilingual"),
    "multilingual-joined": lambda speech: joined(read(speech / "multilingual")),
    "interviews": lambda speech: read(speech / "interviews", TUNING_INTERVIEWS),
    "interviews-tuning": lambda speech: read(speech / "interviews", 0, TUNING_INTERVIEWS),
    "calls": lambda speech: read(speech / "calls", TUNING_CALLS),
    "calls-tuning": lambda speech: read(speech / "calls", 0, TUNING_CALLS),
    "timed-words": lambda speech: read(speech / "timed-words"),
    "noise": lambda speech: read(speech / "noise"),
    "music": lambda speech: read(speech / "music"),
}
