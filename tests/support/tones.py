"""A language of tones and a back end that reads it, so that the right words of any audio are known.

A syllable is 160 ms of square wave whose height names it. Like a real model, the reader mishears a word that
is cut short, and can take any clip for a whole sentence.
"""

import threading
from typing import NamedTuple

import numpy as np

from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy_engines.backend import BatchShape, Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import HeadConfig, ModelConfig, Wav2Vec2Config
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.vocabulary import Vocabulary

RATE = 16_000
FRAME = 640
SYLLABLE = 4 * FRAME
SYLLABLES = ["ba", "de", "fi", "go", "hu", "ka", "le", "mi", "no", "pu"]
COUNT = len(SYLLABLES)
PIECES = (
    *("\u2581" + syllable for syllable in SYLLABLES),
    *SYLLABLES,
    *("\u2581" + syllable.title() for syllable in SYLLABLES),
    ".",
)
CONFIG = ModelConfig(Wav2Vec2Config(), HeadConfig(len(PIECES), 8, 1, 8))
CHECKPOINT = Checkpoint("tones", CONFIG, {}, Vocabulary(PIECES), "")
LOWEST, STEP = 0.1, 0.02


class Speech(NamedTuple):
    samples: np.ndarray
    words: list
    starts: list

    @property
    def text(self):
        return " ".join(self.words)


def hush(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 1e-4, round(seconds * RATE)).astype(np.float32)


def speak(seconds, seed=0, pause_every=None, pause=0.5):
    """Words of two or three syllables, often repeated, with a pause after every so many."""
    generator = np.random.default_rng(seed)
    wave = np.resize(np.repeat(np.float32([1, -1]), 7), SYLLABLE)
    parts, words, starts, length, syllables = [], [], [], 0, None
    while length < seconds * RATE:
        if syllables is None or generator.random() > 0.2:
            syllables = generator.choice(COUNT, generator.integers(2, 4), replace=False)
        words.append("".join(SYLLABLES[index] for index in syllables))
        starts.append(length / RATE)
        new = [wave * np.float32(LOWEST + STEP * token) for token in (syllables[0], *(syllables[1:] + COUNT))]
        if pause_every and len(words) % pause_every == 0:
            new.append(hush(pause, seed))
        parts += new
        length += sum(map(len, new))
    return Speech(np.concatenate(parts), words, starts)


def read_tones(samples, sentences):
    levels = np.rint((np.abs(samples[::40]) - LOWEST) / STEP).astype(np.int32)
    firsts = np.flatnonzero(np.diff(levels, prepend=-99))
    lengths = np.diff(firsts, append=len(levels))
    heard = (lengths * 40 >= FRAME) & (levels[firsts] >= 0) & (levels[firsts] < 2 * COUNT)
    ids, frames = levels[firsts][heard], (firsts[heard] * 40 // FRAME).astype(np.int32)
    if sentences and len(ids):
        ids[0] = ids[0] % COUNT + 2 * COUNT
        ids, frames = np.append(ids, 3 * COUNT), np.append(frames, frames[-1])
    return Tokens(ids, frames, np.full_like(frames, 4), np.full(len(ids), -0.1, np.float32))


class ToneBackend:
    device, depth, live, live_rows = "tones", 1, None, 0

    def __init__(self, max_clip_seconds=10, sentences=False):
        longest = round(max_clip_seconds * RATE)
        self.shapes = [BatchShape(4, longest // 2), BatchShape(2, longest)]
        self.sentences = sentences
        self.clips = []
        self.keep_clips = True
        self.error = None
        self.running = threading.Event()
        """Clear it to stall the device."""
        self.running.set()
        self.stalled = threading.Event()

    def step(self, clips):
        if not self.running.is_set():
            self.stalled.set()
            assert self.running.wait(30)
        if self.error:
            raise self.error
        if self.keep_clips:
            self.clips += clips
        return FinishedStep([read_tones(clip.samples, self.sentences) for clip in clips])

    def memory_bytes(self):
        return 0

    def close(self):
        pass


def tone_recognizer(backend=None, checkpoint=CHECKPOINT, **options):
    backend = backend or ToneBackend()
    return Recognizer(checkpoint, Scheduler([lambda: backend]), **options)
