"""The conversations that labels are scored on, and those that thresholds are chosen on."""

import json
import runpy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from quality.sets import TUNING_CALLS, TUNING_INTERVIEWS
from speakers.made_up import conversation
from speakers.scores import Conversation, Turn
from tachy.audio import SAMPLE_RATE, read_audio

TRAINING_SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "train-speaker-head"
CLIPS_OF_A_VOICE = 6

Voices = Sequence[Sequence[Path]]
_read = cache(read_audio)


def _rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _interview_turns(audio: Path) -> list[Turn]:
    rows = _rows(audio.with_suffix(".turns.jsonl"))
    return [Turn(int(row["speaker"] == "patient"), text=row["text"]) for row in rows]


def _call_turns(audio: Path) -> list[Turn]:
    lines = [line.split(maxsplit=5) for line in audio.with_suffix(".stm").read_text().splitlines()]
    turns = [
        Turn(int(channel) - 1, float(start), float(end), text) for _, channel, _, start, end, text in lines
    ]
    return sorted(turns, key=lambda turn: turn.start)


def _meeting_turns(audio: Path) -> list[Turn]:
    lines = [line.split() for line in audio.with_suffix(".rttm").read_text(encoding="utf-8").splitlines()]
    names = sorted({line[7] for line in lines})
    return [Turn(names.index(line[7]), float(line[3]), float(line[3]) + float(line[4])) for line in lines]


def recorded(
    folder: Path, turns: Callable[[Path], list[Turn]], start: int = 0, stop: int | None = None
) -> Iterator[Conversation]:
    for row in islice(_rows(folder / "manifest.jsonl"), start, stop):
        audio = folder / row["audio_filepath"]
        yield Conversation(audio.stem, read_audio(audio), turns(audio))


def sample_voices(speech: Path) -> Voices:
    voices = defaultdict(list)
    for row in _rows(speech / "sample" / "manifest.jsonl"):
        voices[row["speaker"]].append(speech / "sample" / row["audio_filepath"])
    return list(voices.values())


def set_aside_voices(speech: Path, folder: str) -> Voices:
    manifests = [speech / name / "manifest.jsonl" for name in ("voices", "train")]
    _, aside = runpy.run_path(str(TRAINING_SCRIPT))["list_voices"](manifests)
    return [[path for path, _ in clips] for clips in aside.values() if clips[0][0].parent.name == folder]


def made_up(
    voices: Voices, total: int, seed: int, seconds: float = 300, most: int = 6, telephone: bool = False
) -> Iterator[Conversation]:
    """Of one speaker, then two, and so on up to `most`, and round again."""
    for index in range(total):
        random = np.random.default_rng([seed, index])
        cast = [
            _clips(voices[voice], random) for voice in random.permutation(len(voices))[: index % most + 1]
        ]
        yield conversation(f"{seed}-{index}", cast, seconds, random, telephone)


def _clips(paths: Sequence[Path], random: np.random.Generator) -> list[np.ndarray]:
    """A voice whose speech is all in one file is cut into clips."""
    clips = [_read(paths[index]) for index in random.permutation(len(paths))[:CLIPS_OF_A_VOICE]]
    return clips if len(clips) > 1 else np.array_split(clips[0], len(clips[0]) // (5 * SAMPLE_RATE))


SETS: dict[str, Callable[[Path], Iterator[Conversation]]] = {
    "interviews": lambda speech: recorded(speech / "interviews", _interview_turns, TUNING_INTERVIEWS),
    "calls": lambda speech: recorded(speech / "calls", _call_turns, TUNING_CALLS),
    "meetings": lambda speech: recorded(speech / "meetings", _meeting_turns),
    "rooms": lambda speech: made_up(sample_voices(speech), 60, seed=0),
}
TUNING_SETS: dict[str, Callable[[Path], Iterator[Conversation]]] = {
    "interviews-tuning": lambda speech: recorded(
        speech / "interviews", _interview_turns, 0, TUNING_INTERVIEWS
    ),
    "calls-tuning": lambda speech: recorded(speech / "calls", _call_turns, 0, TUNING_CALLS),
    "rooms-tuning": lambda speech: made_up(set_aside_voices(speech, "train"), 72, seed=1),
    "short-rooms-tuning": lambda speech: made_up(
        set_aside_voices(speech, "voices"), 48, 2, seconds=60, most=4
    ),
    "lines-tuning": lambda speech: made_up(
        set_aside_voices(speech, "train"), 48, seed=3, seconds=45, most=2, telephone=True
    ),
}
