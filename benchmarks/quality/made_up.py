"""Recordings made from clips of read speech, each of a kind in which a model loses words. All are seeded."""

from collections import defaultdict
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from quality.sets import Recording
from tachy.audio import SAMPLE_RATE

CLIPS_IN_A_RECORDING = 24
EXCERPTS = 400
SHORTEST_TO_EXCERPT_SECONDS = 8
FAINT_NOISE_DBFS = -55
BABBLING_VOICES = 6
BABBLE_DB = -5


def excerpts(clips: list[Recording]) -> list[Recording]:
    """4 to 6 s from anywhere in the longer clips. Their words are not known."""
    generator = np.random.default_rng(0)
    longer = [clip for clip in clips if len(clip.samples) >= SHORTEST_TO_EXCERPT_SECONDS * SAMPLE_RATE]
    made = []
    for clip in (longer * EXCERPTS)[: min(EXCERPTS, 5 * len(longer))]:
        length = round(generator.uniform(4, 6) * SAMPLE_RATE)
        start = generator.integers(len(clip.samples) - length)
        made.append(Recording(f"{clip.name}@{start}", clip.samples[start : start + length], "", "en"))
    return made


def read_on(clips: list[Recording]) -> list[Recording]:
    """The clips in their order, with nothing between them."""
    groups = (clips[n : n + CLIPS_IN_A_RECORDING] for n in range(0, len(clips), CLIPS_IN_A_RECORDING))
    return [
        Recording(
            f"from-{group[0].name}",
            np.concatenate([clip.samples for clip in group]),
            " ".join(clip.text for clip in group),
            group[0].language,
        )
        for group in groups
    ]


def with_gaps(clips: list[Recording]) -> list[Recording]:
    """2 to 12 s of faint noise follow each clip."""
    generator = np.random.default_rng(0)

    def followed(clip: Recording) -> Recording:
        length = round(generator.uniform(2, 12) * SAMPLE_RATE)
        noise = generator.standard_normal(length, np.float32) * 10 ** (FAINT_NOISE_DBFS / 20)
        return clip._replace(samples=np.concatenate([clip.samples, noise]))

    return read_on([followed(clip) for clip in clips])


def with_new_speakers(clips: list[Recording]) -> list[Recording]:
    """The speakers take turns, with one clip each."""
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[_speaker(clip)].append(clip)
    return read_on([clip for turn in zip_longest(*by_speaker.values()) for clip in turn if clip])


def under_babble(clips: list[Recording]) -> list[Recording]:
    """Each clip lies under other readers, who together are BABBLE_DB below it."""
    generator = np.random.default_rng(0)

    def mixed(clip: Recording) -> Recording:
        others = [other.samples for other in clips if _speaker(other) != _speaker(clip)]
        voices = [others[index] for index in generator.integers(len(others), size=BABBLING_VOICES)]
        babble = sum(
            np.resize(np.roll(voice, generator.integers(len(voice))), len(clip.samples)) / voice.std()
            for voice in voices
        )
        mix = clip.samples + babble * (clip.samples.std() / babble.std() * 10 ** (BABBLE_DB / 20))
        return clip._replace(samples=(mix / max(1, np.abs(mix).max())).astype(np.float32))

    return read_on([mixed(clip) for clip in clips])


def _speaker(clip: Recording) -> str:
    """LibriSpeech's names start with the speaker's number."""
    return clip.name.partition("-")[0]


MADE_UP: dict[str, Callable[[list[Recording]], list[Recording]]] = {
    "clips": list,
    "excerpts": excerpts,
    "read-on": read_on,
    "gaps": with_gaps,
    "new-speakers": with_new_speakers,
    "babble": under_babble,
}
