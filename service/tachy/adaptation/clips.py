"""A manifest's clips, checked, labelled and run through the frozen encoder."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tachy.audio import AudioError, AudioLimits, AudioTooLong, read_audio
from tachy.batch.manifest import Entry, WrongLine, read_manifest
from tachy.text.languages import choose_prompt
from tachy.text.tokenize import Labeller
from tachy_engines.backend import Clip, Samples
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.encoder import FrozenEncoder
from tachy_engines.errors import OptionError
from tachy_engines.lattice.head import Floats

SET_ASIDE_SHARE = 0.1
MOST_SET_ASIDE = 200
_CLIPS_AT_ONCE = 64
_SHORTEST_SECONDS = 0.1
_MOST_TOKENS_A_SECOND = 50
_MOST_ACRONYMS = 3
"""A text with more words than this, all in capitals, is from a corpus that is written so."""

Skip = Callable[[int, str], None]
"""Is told a manifest's line, and why it cannot be used."""


class Lesson(NamedTuple):
    entry: Entry
    text: str
    labels: list[int]
    prompt: int


def read_lessons(manifest: Path, checkpoint: Checkpoint, language: str | None, skip: Skip) -> list[Lesson]:
    entries = read_manifest(manifest)
    labeller, prompts = Labeller(checkpoint.vocabulary), checkpoint.config.prompts
    shouted = "".join(entry.text or "" for entry in entries if isinstance(entry, Entry)).isupper()
    lessons = []
    for entry in entries:
        if isinstance(entry, WrongLine):
            skip(entry.line, entry.problem)
        elif entry.text is None:
            skip(entry.line, '"text" is missing. Give each clip its transcript.')
        elif (labels := labeller.tokens(_unshouted(entry.text, shouted))) is None:
            word = next((word for word in entry.text.split() if labeller.spelling(word) is None), entry.text)
            skip(entry.line, f"The model cannot spell {word!r:.40}. Write it out as it is spoken.")
        else:
            try:
                lessons.append(
                    Lesson(entry, entry.text, labels, choose_prompt(prompts, language or entry.language)[0])
                )
            except OptionError as error:
                skip(entry.line, str(error))
    return lessons


def _unshouted(text: str, all_shouted: bool) -> str:
    """Some corpora are all in capitals, which is not something to teach, even from a part of a manifest."""
    shouted = all_shouted or (text.isupper() and len(re.findall(r"\w{2,}\S*", text)) > _MOST_ACRONYMS)
    return text.lower() if shouted else text


def encode_lessons(
    lessons: Sequence[Lesson], encoder: FrozenEncoder, skip: Skip, advance: Callable[[int], None]
) -> Iterator[tuple[Lesson, Floats]]:
    longest = encoder.longest / SAMPLE_RATE

    def read(lesson: Lesson) -> Samples | str:
        try:
            samples = read_audio(lesson.entry.source, AudioLimits(longest))
        except AudioTooLong:
            return f"The clip is longer than {longest:g} s. Cut it up, or raise --max-clip-seconds."
        except AudioError as error:
            return f"{lesson.entry.path}: {error}"
        seconds = len(samples) / SAMPLE_RATE
        if seconds < max(_SHORTEST_SECONDS, len(lesson.labels) / _MOST_TOKENS_A_SECOND):
            return f"The clip's {seconds:.2f} s cannot hold its text. Check the file, offset and duration."
        return samples[: encoder.longest]

    with ThreadPoolExecutor(8) as pool:
        for first in range(0, len(lessons), _CLIPS_AT_ONCE):
            group, readable, clips = lessons[first : first + _CLIPS_AT_ONCE], [], []
            for lesson, samples in zip(group, pool.map(read, group), strict=True):
                if isinstance(samples, str):
                    skip(lesson.entry.line, samples)
                else:
                    readable.append(lesson)
                    clips.append(Clip(samples, prompt=lesson.prompt))
            yield from zip(readable, encoder.encode(clips) if clips else [], strict=True)
            advance(first + len(group))


def choose_set_aside(lessons: Sequence[Lesson]) -> set[int]:
    """A tenth of the clips. One that is listed twice stays on one side."""
    places = [(lesson.entry.path, lesson.entry.offset or 0.0) for lesson in lessons]
    distinct = list(dict.fromkeys(places))
    if len(distinct) < 2:
        raise OptionError(
            f"The manifest has {len(distinct)} usable clip(s). Give at least two, and better a few hundred."
        )
    count = min(MOST_SET_ASIDE, max(1, round(len(distinct) * SET_ASIDE_SHARE)))
    chosen = set(random.Random(0).sample(distinct, count))
    return {index for index, place in enumerate(places) if place in chosen}
