"""How far a run is, how fast it goes and how long it has left."""

import time
from collections.abc import Sequence

from tachy.audio import AudioError, Excerpt, open_audio
from tachy.batch.inputs import Item
from tachy_engines.progress import time_left

_PROBES = 8


class Progress:
    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._estimates: list[float] = []
        self._count = self._summed = 0
        self._estimated_done = self._estimated_total = self._heard = 0.0
        self.audio_seconds = 0.0
        self._started = time.perf_counter()

    @property
    def wall_seconds(self) -> float:
        return time.perf_counter() - self._started

    def advance(self, seconds: float) -> None:
        """The next input is done."""
        self._count += 1
        self.audio_seconds += seconds

    def hear(self, seconds: float) -> None:
        """The model has got through more audio. This moves the bar within a long recording."""
        self._heard += seconds

    def status(self) -> tuple[float, str]:
        """The fraction done, and a line that says so."""
        if not self._estimates:
            self._estimates = _estimated_seconds(self._items)
            self._estimated_total = sum(self._estimates)
        count, elapsed = self._count, self.wall_seconds
        self._estimated_done += sum(self._estimates[self._summed : count])
        self._summed = count
        under_way = max(0.0, self._heard - self.audio_seconds)
        text = f"{count:,} of {len(self._items):,} done"
        if heard := self.audio_seconds + under_way:
            text += f", {speed(heard, elapsed)}"
        if not self._estimated_total:
            return count / len(self._items), text
        fraction = min(1.0, (self._estimated_done + under_way) / self._estimated_total)
        return fraction, text + time_left(fraction, elapsed)


def speed(audio_seconds: float, wall_seconds: float) -> str:
    ratio = audio_seconds / wall_seconds
    return f"{ratio:,.{0 if ratio >= 100 else 1}f}x real time"


def _estimated_seconds(items: Sequence[Item]) -> list[float]:
    """From the manifest, or from the headers of a few files and the sizes of the others."""
    seconds = [(item.entry and item.entry.duration) or 0.0 for item in items]
    unknown = [index for index, item in enumerate(items) if not seconds[index] and item.size and item.source]
    probed = {index: _stated_seconds(items[index]) for index in unknown[:: len(unknown) // _PROBES + 1]}
    size = sum(items[index].size for index, stated in probed.items() if stated)
    for index in unknown:
        seconds[index] = probed.get(index) or items[index].size * sum(probed.values()) / (size or 1)
    return seconds


def _stated_seconds(item: Item) -> float:
    try:
        with open_audio(Excerpt(item.name, item.offset or 0.0)) as audio:
            next(iter(audio), None)
            return audio.expected_seconds or 0.0
    except AudioError:
        return 0.0
