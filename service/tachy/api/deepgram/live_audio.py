"""A socket's bytes to its channels: raw samples, or a container."""

import asyncio
from collections.abc import Callable
from functools import partial

import numpy as np

from tachy.api.deepgram.query import SAMPLE_BYTES, RawFormat
from tachy.api.live_channel import LiveChannel
from tachy.api.session import SLICE_BYTES, slices
from tachy.audio import AudioError
from tachy.audio.live_container import ContainerDecoder
from tachy.audio.pcm import PcmDecoder
from tachy_engines.backend import Samples


class RawAudio:
    """Given one `LiveChannel`, it mixes the audio's channels. Otherwise each has its own."""

    def __init__(self, raw: RawFormat, channels: list[LiveChannel]) -> None:
        self._channels = list(channels)
        self._decoders = [PcmDecoder(raw.encoding, raw.rate, raw.channels // len(channels)) for _ in channels]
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
        elif len(self._channels) == 1:
            await self._channels[0].feed(self._decoders[0].feed(data))
        else:
            for channel, decoder, own in zip(
                self._channels, self._decoders, self._deinterleaved(data), strict=True
            ):
                await channel.feed(decoder.feed(own))

    async def finish(self) -> None:
        for channel, decoder in zip(self._channels, self._decoders, strict=True):
            await channel.feed(decoder.finish())

    def close(self) -> None:
        pass

    def _deinterleaved(self, data: bytes) -> list[bytes]:
        data = self._partial_frame + data
        whole = len(data) - len(data) % (self._sample_bytes * len(self._channels))
        self._partial_frame = data[whole:]
        frames = np.frombuffer(data[:whole], f"u{self._sample_bytes}").reshape(-1, len(self._channels))
        return [channel.tobytes() for channel in frames.T]


class ContainerAudio:
    """Its decoder makes the caller wait, so it is called off the event loop."""

    def __init__(self, channel: LiveChannel) -> None:
        self._channel, self._decoder = channel, ContainerDecoder()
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
            if self._channel.fed_seconds:  # The words before the damage go out ahead of the error.
                await self._channel.finish()
            raise
        await self._channel.feed(samples)
