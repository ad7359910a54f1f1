"""A stand-in for a `LiveSlot` that lives in another process."""

from collections.abc import Callable

import numpy as np

from tachy.scheduler.live_slot import OnTokens
from tachy.scheduler.remote import wire
from tachy.system.threads import guarded
from tachy_engines.backend import Samples
from tachy_engines.live_layout import LiveLayout


class RemoteSlot:
    """Fed by one thread at a time. Audio stays here until it completes a chunk, to spare the host."""

    def __init__(
        self,
        number: int,
        layout: LiveLayout,
        on_tokens: OnTokens,
        post: Callable[[wire.Message, memoryview | None], None],
        release: Callable[[int], None],
    ) -> None:
        self.failure: BaseException | None = None
        self.open = True
        self._number, self._on_tokens, self._post, self._release = number, on_tokens, post, release
        self._chunk_samples = layout.chunk_samples
        self._audio = bytearray()
        self._position = layout.lead_samples
        self._next_chunk_end = self._chunk_samples
        self._finished = False

    def feed(self, samples: Samples) -> None:
        if self.open and not self._finished:
            self._audio += np.ascontiguousarray(samples, np.float32).data
            self._position += len(samples)
            if self._position >= self._next_chunk_end:
                self._next_chunk_end = (self._position // self._chunk_samples + 1) * self._chunk_samples
                self._send_audio()

    def finish(self) -> None:
        if self.open and not self._finished:
            self._finished = True
            self._send_audio()
            self._post((wire.FINISH, self._number), None)

    def release(self) -> None:
        self.open = False
        self._release(self._number)

    def deliver(
        self, tokens: wire.PackedTokens | None, frames_done: int, last: bool, error: wire.PackedError | None
    ) -> None:
        if self.open:
            if last:
                self.open, self.failure = False, wire.unpack_error(error) if error else None
            guarded(self._on_tokens, wire.unpack_tokens(tokens) if tokens else None, frames_done, last)

    def _send_audio(self) -> None:
        audio, self._audio = self._audio, bytearray()
        self._post((wire.FEED, self._number, len(audio) // wire.SAMPLE_BYTES), memoryview(audio))
