"""A language of beeps and a back end that reads it. A word is a pitch, which any codec or rate keeps."""

import threading
from typing import NamedTuple

import numpy as np

from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy_engines.backend import NO_TOKENS, BatchShape, Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ConformerConfig, HeadConfig, MelConfig, ModelConfig
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.live_layout import LiveLayout
from tachy_engines.vocabulary import WORD_MARK, Vocabulary

RATE, FRAME = 16_000, 1280
WORD_SECONDS = 0.32
WORDS = ("Alpha", "bravo,", "charlie", "delta.", "Echo", "foxtrot", "golf", "<b>hotel</b>", "café")
LOWEST_HERTZ, STEP_HERTZ = 400, 300
LETTERS = "abcdefghijklmnopqrstuvwxyz"
VOCABULARY = Vocabulary((*(WORD_MARK + word for word in WORDS), WORD_MARK, *LETTERS))
SENTENCE = "Alpha bravo, charlie delta."
PLAIN_SENTENCE = "alpha bravo charlie delta"


def beeps(*parts, rate=RATE):
    """Each part is words, no two neighbours the same, or seconds of silence."""
    time = np.arange(round(WORD_SECONDS * rate)) / rate
    pieces = []
    for part in parts:
        if isinstance(part, str):
            pitches = [LOWEST_HERTZ + STEP_HERTZ * WORDS.index(word) for word in part.split()]
            pieces += [0.3 * np.sin(2 * np.pi * pitch * time) for pitch in pitches]
        else:
            pieces.append(np.zeros(round(part * rate)))
    return np.concatenate(pieces).astype(np.float32)


def pcm16(samples):
    return (samples * 32767).astype("<i2").tobytes()


def _pitches(samples):
    """The word in each frame, or -1."""
    frames = np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)
    hertz = np.abs(np.fft.rfft(frames)).argmax(axis=1) * RATE / FRAME
    words = np.rint((hertz - LOWEST_HERTZ) / STEP_HERTZ).astype(np.int32)
    return np.where((frames.std(axis=1) > 0.08) & (words >= 0) & (words < len(WORDS)), words, -1)


def _tokens(pitches, before=-1, first_frame=0):
    frames = np.flatnonzero((np.diff(pitches, prepend=before) != 0) & (pitches >= 0)).astype(np.int32)
    if not len(frames):
        return NO_TOKENS
    ids = pitches[frames].astype(np.int32)
    return Tokens(ids, frames + first_frame, np.ones_like(ids), np.full(len(ids), -0.1, np.float32))


class BeepBackend:
    device, depth, live_rows = "beeps", 1, 64

    def __init__(self, cached=False, prompts=None, slots=64):
        encoder = ConformerConfig(
            MelConfig(8, normalize=False), 1, 8, 1, 8, 8, False, False, causal_subsampling=cached,
            conv_context=(8, 0), contexts=((70, 1),), chunked_attention=True, prompts=prompts or {},
        )  # fmt: skip
        config = ModelConfig(encoder, HeadConfig(len(VOCABULARY.pieces), 8, 1, 8))
        self.checkpoint = Checkpoint("beeps", config, {}, VOCABULARY, "0123456789abcdef")
        self.live = LiveLayout.of(config, slots)
        self.shapes = [BatchShape(8, 4 * RATE), BatchShape(2, 8 * RATE)]
        self.batches = []
        self.error = None
        self.running = threading.Event()
        """Clear it to stall the device."""
        self.running.set()
        self.stalled = threading.Event()
        self._last_pitches = {}

    @property
    def rows(self):
        return [row for batch in self.batches for row in batch]

    def step(self, clips):
        self._begin([Row(len(clip.samples), clip.phrases, clip.prompt) for clip in clips])
        return FinishedStep([_tokens(_pitches(clip.samples)) for clip in clips])

    def step_live(self, chunks):
        self._begin([Row(2 * FRAME, *row) for row in zip(chunks.phrases, chunks.prompts, strict=True)])
        results = []
        for samples, slot, number in zip(chunks.samples, chunks.slots, chunks.numbers.tolist(), strict=True):
            pitches = _pitches(samples)
            results.append(_tokens(pitches, self._last_pitches[slot] if number else -1, 2 * number))
            self._last_pitches[slot] = pitches[-1]
        return FinishedStep(results)

    def _begin(self, rows):
        if not self.running.is_set():
            self.stalled.set()
            assert self.running.wait(30)
        if self.error:
            raise self.error
        self.batches.append(rows)

    def memory_bytes(self):
        return 123_456

    def close(self):
        pass

    def recognizer(self, max_streams=64):
        return Recognizer(self.checkpoint, Scheduler([lambda: self]), max_streams)


class Row(NamedTuple):
    samples: int
    phrases: object
    prompt: int
