"""The conversations that labels are scored on, and those that thresholds are chosen on."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from quality.sets import TUNING_CALLS, TUNING_INTERVIEWS
from speakers.made_up import conversation
from speakers.scores import Conversation, Turn
from tachy.audio import read_audio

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


def voices_in(folder: Path) -> Voices:
    voices = defaultdict(list)
    for row in _rows(folder / "manifest.jsonl"):
        voices[row["speaker"]].append(folder / row["audio_filepath"])
    return list(voices.values())


def in_several_sittings(voices: Voices) -> Voices:
    """LibriSpeech names a clip by its speaker, its chapter and its number."""
    return [paths for paths in voices if len({path.stem.split("-")[1] for path in paths}) > 1]


def made_up(
    voices: Voices,
    total: int,
    seed: int,
    seconds: float = 300,
    most: int = 6,
    telephone: bool = False,
    clips: int = CLIPS_OF_A_VOICE,
) -> Iterator[Conversation]:
    """Of one speaker, then two, and so on up to `most`, and round again."""
    for index in range(total):
        random = np.random.default_rng([seed, index])
        chosen = random.permutation(len(voices))[: index % most + 1]
        cast = [_clips(voices[voice], clips, random) for voice in chosen]
        yield conversation(f"{seed}-{index}", cast, seconds, random, telephone)


def _clips(paths: Sequence[Path], count: int, random: np.random.Generator) -> list[np.ndarray]:
    return [_read(paths[index]) for index in random.permutation(len(paths))[:count]]


SETS: dict[str, Callable[[Path], Iterator[Conversation]]] = {
    "interviews": lambda speech: recorded(speech / "interviews", _interview_turns, TUNING_INTERVIEWS),
    "calls": lambda speech: recorded(speech / "calls", _call_turns, TUNING_CALLS),
    "meetings": lambda speech: recorded(speech / "meetings", _meeting_turns),
    "rooms": lambda speech: made_up(voices_in(speech / "sample"), 60, seed=0),
    "more-rooms": lambda speech: made_up(voices_in(speech / "sample"), 360, seed=100),
    "brief-rooms": lambda speech: made_up(voices_in(speech / "sample"), 120, 200, seconds=25, most=4),
}
TUNING_SETS: dict[str, Callable[[Path], Iterator[Conversation]]] = {
    "interviews-tuning": lambda speech: recorded(
        speech / "interviews", _interview_turns, 0, TUNING_INTERVIEWS
    ),
    "calls-tuning": lambda speech: recorded(speech / "calls", _call_turns, 0, TUNING_CALLS),
    "rooms-tuning": lambda speech: made_up(voices_in(speech / "train"), 300, seed=1),
    "sittings-tuning": lambda speech: made_up(in_several_sittings(voices_in(speech / "train")), 180, seed=4),
    "long-rooms-tuning": lambda speech: made_up(voices_in(speech / "train"), 48, 5, seconds=600, clips=60),
    "short-rooms-tuning": lambda speech: made_up(voices_in(speech / "train"), 160, 2, seconds=60, most=4),
    "brief-rooms-tuning": lambda speech: made_up(voices_in(speech / "train"), 240, 21, seconds=25, most=4),
    "lines-tuning": lambda speech: made_up(
        voices_in(speech / "train"), 96, seed=3, seconds=45, most=2, telephone=True
    ),
}
