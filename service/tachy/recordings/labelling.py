"""A recording's speakers: a voiceprint for each word as it becomes final, and the labels at the end."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from tachy.pipeline.request import Speakers
from tachy.pipeline.voice_track import Voiceprints, VoiceTrack
from tachy.text.transcript import Word
from tachy.text.word import with_speakers

BLOCK_SECONDS = 120
"""Frames are summed once there are so many, which spreads NumPy's cost for a call over many words."""
CHANNELS_APART_SECONDS = 10


class ChannelVoices:
    """It keeps a few minutes of frames, and otherwise one vector for each word."""

    def __init__(self, frame_samples: int) -> None:
        self.track = VoiceTrack(frame_samples)
        self._blocks: list[Voiceprints] = []
        self._summed = 0

    def keep_up(self, words: list[Word], next_start: float) -> None:
        """`words` are all the final ones so far. No later one starts before `next_start`."""
        if self.track.seconds >= BLOCK_SECONDS:
            self._sum(words)
            self.track.forget(next_start)

    def voiceprints(self, words: list[Word]) -> Voiceprints:
        self._sum(words)
        blocks, self._blocks = self._blocks, []
        return _end_to_end(blocks)

    def _sum(self, words: list[Word]) -> None:
        if len(words) > self._summed:
            self._blocks.append(self.track.over(words[self._summed :]))
            self._summed = len(words)


def labelled(channels: Sequence[tuple[list[Word], ChannelVoices]], speakers: Speakers) -> list[list[Word]]:
    """Each channel's words with their speakers, who are numbered across channels in order of first word."""
    spoken = [(words, voices.voiceprints(words)) for words, voices in channels if words]
    labels = _labels(spoken, None if speakers == "auto" else speakers)
    first_starts: dict[int, float] = {}
    for (words, _), own in zip(spoken, labels, strict=True):
        for label in dict.fromkeys(own):
            first_starts[label] = min(first_starts.get(label, np.inf), words[own.index(label)].start)
    number = {label: place for place, label in enumerate(sorted(first_starts, key=first_starts.__getitem__))}
    numbered = (map(number.__getitem__, own) for own in labels)
    return [with_speakers(words, next(numbered)) if words else words for words, _ in channels]


def _labels(channels: Sequence[tuple[list[Word], Voiceprints]], count: int | None) -> list[list[int]]:
    """Channels are taken to share no speaker, unless a given count cannot be met so."""
    from tachy.speakers import label_words

    if len(channels) == count:
        return [[number] * len(words) for number, (words, _) in enumerate(channels)]
    if len(channels) <= 1:
        return [label_words(words, *prints, count) for words, prints in channels]
    apart: list[list[int]] = []
    found = 0
    for words, prints in channels:
        apart.append([found + label for label in label_words(words, *prints, None)])
        found = max(apart[-1]) + 1
    if count in (None, found):
        return apart
    span = max(words[-1].end for words, _ in channels) + CHANNELS_APART_SECONDS
    in_turn = [
        [word._replace(start=word.start + place * span, end=word.end + place * span) for word in words]
        for place, (words, _) in enumerate(channels)
    ]
    together = label_words([*chain(*in_turn)], *_end_to_end([prints for _, prints in channels]), count)
    return [together[first:end] for first, end in pairwise(accumulate(map(len, in_turn), initial=0))]


def _end_to_end(blocks: Sequence[Voiceprints]) -> Voiceprints:
    return Voiceprints(*map(np.concatenate, zip(*blocks, strict=True)))
