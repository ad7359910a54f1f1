"""A socket's bytes to its lanes: raw samples, or a container."""

import asyncio
from collections.abc import Callable
from functools import partial

import numpy as np

from tachy.api.deepgram.query import SAMPLE_BYTES, RawFormat
from tachy.api.live_channel import Lane
from tachy.api.session import SLICE_BYTES, slices
from tachy.audio import AudioError
from tachy.audio.live_container import ContainerDecoder
from tachy.audio.pcm import PcmDecoder
from tachy_engines.backend import Samples


class RawAudio:
    """With one lane the channels are mixed. Otherwise each has its own."""

    def __init__(self, raw: RawFormat, lanes: list[Lane]) -> None:
        self._lanes = list(lanes)
        self._decoders = [PcmDecoder(raw.encoding, raw.rate, raw.channels // len(lanes)) for _ in lanes]
        self._sample_bytes = SAMPLE_BYTES[raw.encoding]
        self._partial_frame = b""

    @property
    def warnings(self) -> list[str]:
        return list({warning: None for decoder in self._decoders for warning in decoder.warnings})

    async def feed(self, data: bytes) -> None:
        if len(data) > SLICE_BYTES:
            for part in slices(data):
                await self.feed(part)
                await asyncio.sleep(0)
        elif len(self._lanes) == 1:
            await self._lanes[0].feed(self._decoders[0].feed(data))
        else:
            for lane, decoder, own in zip(
                self._lanes, self._decoders, self._deinterleaved(data), strict=True
            ):
                await lane.feed(decoder.feed(own))

    async def finish(self) -> None:
        for lane, decoder in zip(self._lanes, self._decoders, strict=True):
            await lane.feed(decoder.finish())

    def close(self) -> None:
        pass

    def _deinterleaved(self, data: bytes) -> list[bytes]:
        data = self._partial_frame + data
        whole = len(data) - len(data) % (self._sample_bytes * len(self._lanes))
        self._partial_frame = data[whole:]
        frames = np.frombuffer(data[:whole], f"u{self._sample_bytes}").reshape(-1, len(self._lanes))
        return [channel.tobytes() for channel in frames.T]


class ContainerAudio:
    """Its decoder makes the caller wait, so it is called off the event loop."""

    def __init__(self, lane: Lane) -> None:
        self._lane, self._decoder = lane, ContainerDecoder()
        self.warnings = self._decoder.warnings

    async def feed(self, data: bytes) -> None:
        for part in slices(data):
            await self._pass_on(partial(self._decoder.feed, part))

    async def finish(self) -> None:
        await self._pass_on(self._decoder.finish)

    def close(self) -> None:
        asyncio.get_running_loop().run_in_executor(None, self._decoder.close)

    async def _pass_on(self, decode: Callable[[], Samples]) -> None:
        try:
            samples = await asyncio.to_thread(decode)
        except AudioError:
            if self._lane.fed_seconds:  # The words before the damage go out ahead of the error.
                await self._lane.finish()
            raise
        await self._lane.feed(samples)
