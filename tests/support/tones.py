"""A language of tones and a back end that reads it, so that the right words of any audio are known.

A token is a pitch, which any codec or rate keeps. `speak` makes up long speech from tokens that are
syllables, and `beeps` says given text with tokens that are words. Like a real model, the reader mishears a
word that is cut short, and can take any clip for a whole sentence.
"""

import threading
from typing import NamedTuple

import numpy as np

from tachy.live.levels import Levels
from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy_engines.backend import BatchShape, Tokens, with_voices
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import ConformerConfig, HeadConfig, MelConfig, ModelConfig, Wav2Vec2Config
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.live_layout import LiveLayout
from tachy_engines.vocabulary import WORD_MARK, Vocabulary

RATE = 16_000
LOWEST_HERTZ, STEP_HERTZ = 400, 300

FRAME = 640
SYLLABLE = 4 * FRAME
SYLLABLES = ["ba", "de", "fi", "go", "hu", "ka", "le", "mi", "no", "pu"]
COUNT = len(SYLLABLES)
PIECES = (
    *(WORD_MARK + syllable for syllable in SYLLABLES),
    *SYLLABLES,
    *(WORD_MARK + syllable.title() for syllable in SYLLABLES),
    ".",
)
CONFIG = ModelConfig(Wav2Vec2Config(), HeadConfig(len(PIECES), 8, 1, 8))
CHECKPOINT = Checkpoint("tones", CONFIG, {}, Vocabulary(PIECES), "")

GAINS = (1.0, 1.6, 2.56)
VOICE_WIDTH = 128

WORD_SECONDS = 0.32
WORDS = ("Alpha", "bravo,", "charlie", "delta.", "Echo", "foxtrot", "golf", "<b>hotel</b>", "café")
VOCABULARY = Vocabulary((*(WORD_MARK + word for word in WORDS), WORD_MARK, *"abcdefghijklmnopqrstuvwxyz"))
SENTENCE = "Alpha bravo, charlie delta."
PLAIN_SENTENCE = "alpha bravo charlie delta"


class Speech(NamedTuple):
    samples: np.ndarray
    words: list
    starts: list

    @property
    def text(self):
        return " ".join(self.words)


class Row(NamedTuple):
    samples: int
    phrases: object
    prompt: int


def tone(token, seconds, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.cos(2 * np.pi * (LOWEST_HERTZ + STEP_HERTZ * token) * time)).astype(np.float32)


def hush(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 1e-4, round(seconds * RATE)).astype(np.float32)


def silent_levels():
    """For tests of words alone: wherever they leave a gap, the audio pauses too."""
    levels = Levels()
    levels.add(np.zeros(40 * RATE, np.float32))
    return levels


def speak(seconds, seed=0, pause_every=None, pause=0.5):
    """Words of two or three syllables, often repeated, with a pause after every so many."""
    generator = np.random.default_rng(seed)
    tones = [tone(token, SYLLABLE / RATE) for token in range(2 * COUNT)]
    parts, words, starts, length, syllables = [], [], [], 0, None
    while length < seconds * RATE:
        if syllables is None or generator.random() > 0.2:
            syllables = generator.choice(COUNT, generator.integers(2, 4), replace=False)
        words.append("".join(SYLLABLES[index] for index in syllables))
        starts.append(length / RATE)
        new = [tones[token] for token in (syllables[0], *(syllables[1:] + COUNT))]
        if pause_every and len(words) % pause_every == 0:
            new.append(hush(pause, seed))
        parts += new
        length += sum(map(len, new))
    return Speech(np.concatenate(parts), words, starts)


def beeps(*parts, rate=RATE):
    """Each part is some of WORDS, no two neighbours the same, or seconds of silence."""
    pieces = []
    for part in parts:
        if isinstance(part, str):
            pieces += [tone(WORDS.index(word), WORD_SECONDS, rate) for word in part.split()]
        else:
            pieces.append(np.zeros(round(part * rate), np.float32))
    return np.concatenate(pieces)


def said_by(speaker, samples):
    """A back end that is `voiced` knows a speaker by loudness."""
    return samples * np.float32(GAINS[speaker])


def conversation(turns, seconds, pause_every=None):
    """Samples in which these speakers `speak` in turn, and the speaker of each word."""
    parts, speakers = [], []
    for seed, speaker in enumerate(turns):
        speech = speak(seconds, seed, pause_every)
        parts += [said_by(speaker, speech.samples), hush(0.8)]
        speakers += [speaker] * len(speech.words)
    return np.concatenate(parts), speakers


def pcm16(samples):
    return (samples * 32767).astype("<i2").tobytes()


class ToneBackend:
    """Reads what `speak` says."""

    device, uses_host_cores, depth, live, live_rows = "tones", False, 1, None, 0
    hop_seconds, log_prob, voiced, packing = 0.96, -0.1, False, None
    checkpoint, spoken_tokens, token_frames = CHECKPOINT, 2 * COUNT, 4

    def __init__(self, max_clip_seconds=10, sentences=False):
        longest = round(max_clip_seconds * RATE)
        self.shapes = [BatchShape(4, longest // 2), BatchShape(2, longest)]
        self.sentences = sentences
        self.batches, self.clips = [], []
        self.keep_clips = True
        self.error = None
        self.running = threading.Event()
        """Clear it to stall the device."""
        self.running.set()
        self.stalled = threading.Event()

    @property
    def rows(self):
        return [row for batch in self.batches for row in batch]

    def step(self, clips):
        self._begin([Row(len(clip.samples), clip.phrases, clip.prompt) for clip in clips])
        if self.keep_clips:
            self.clips += clips
        return FinishedStep([self._hear(clip) for clip in clips])

    def _hear(self, clip):
        tokens = self._tokens(self._pitches(clip.samples))
        return with_voices(tokens, self._voices(clip.samples)) if clip.voices else tokens

    def _frames(self, samples):
        size = self.checkpoint.config.encoder.frame_samples
        return np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)

    def _voices(self, samples):
        gains = np.abs(self._frames(samples)).max(axis=1, keepdims=True) / 0.3
        vectors = np.eye(len(GAINS), VOICE_WIDTH)[np.abs(gains - GAINS).argmin(axis=1)] * (gains > 0.5)
        return (vectors + np.random.default_rng(len(samples)).normal(0, 0.02, vectors.shape)).astype(
            np.float16
        )

    def _begin(self, rows):
        if not self.running.is_set():
            self.stalled.set()
            assert self.running.wait(30)
        if self.error:
            raise self.error
        self.batches.append(rows)

    def _pitches(self, samples):
        """The token that sounds in each frame, or -1."""
        frames = self._frames(samples)
        hertz = np.abs(np.fft.rfft(frames)).argmax(axis=1) * RATE / frames.shape[1]
        ids = np.rint((hertz - LOWEST_HERTZ) / STEP_HERTZ).astype(np.int32)
        return np.where((frames.std(axis=1) > 0.08) & (ids >= 0) & (ids < self.spoken_tokens), ids, -1)

    def _tokens(self, pitches, before=-1, first_frame=0):
        frames = np.flatnonzero((np.diff(pitches, prepend=before) != 0) & (pitches >= 0)).astype(np.int32)
        ids = pitches[frames]
        if self.sentences and len(ids):
            ids[0] = ids[0] % COUNT + 2 * COUNT
            ids, frames = np.append(ids, 3 * COUNT), np.append(frames, frames[-1])
        durations = np.full_like(frames, self.token_frames)
        return Tokens(ids, frames + first_frame, durations, np.full(len(ids), self.log_prob, np.float32))

    def memory_bytes(self):
        return 123_456

    def close(self):
        pass


class BeepBackend(ToneBackend):
    """Reads what `beeps` says, as a FastConformer: it may take prompts, and cache its streams."""

    live_rows, spoken_tokens, token_frames = 64, len(WORDS), 1

    def __init__(self, cached=False, prompts=None, slots=64, voiced=False):
        super().__init__()
        self.voiced = voiced
        encoder = ConformerConfig(
            MelConfig(8, normalize=False), 1, 8, 1, 8, 8, False, False, causal_subsampling=cached,
            conv_context=(8, 0), contexts=((70, 1),), chunked_attention=True, prompts=prompts or {},
        )  # fmt: skip
        config = ModelConfig(encoder, HeadConfig(len(VOCABULARY.pieces), 8, 1, 8))
        self.checkpoint = Checkpoint("beeps", config, {}, VOCABULARY, "0123456789abcdef")
        self.live = LiveLayout.of(config, slots)
        self.shapes = [BatchShape(8, 4 * RATE), BatchShape(2, 8 * RATE)]
        self.keep_clips = False
        self._last_pitches = {}

    def step_live(self, chunks):
        self._begin(list(map(Row, map(len, chunks.samples), chunks.phrases, chunks.prompts)))
        results = []
        for samples, slot, number in zip(chunks.samples, chunks.slots, chunks.numbers.tolist(), strict=True):
            pitches = self._pitches(samples)
            results.append(self._tokens(pitches, self._last_pitches[slot] if number else -1, 2 * number))
            self._last_pitches[slot] = pitches[-1]
        return FinishedStep(results)

    def recognizer(self, max_streams=64):
        return tone_recognizer(self, max_streams=max_streams)


def tone_recognizer(backend=None, checkpoint=None, **options):
    backend = backend or ToneBackend()
    scheduler = Scheduler([lambda: backend])
    return Recognizer(checkpoint or backend.checkpoint, scheduler, labels_speakers=backend.voiced, **options)
