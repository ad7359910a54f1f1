"""What the word filters add to the host's time for a word, with a device that takes no time.

    python benchmarks/filter_cost.py MANIFEST

The words are those of the manifest's texts, in order, at the pace of `host_cost.py`. The figures are
processor time of the whole process, and medians over short rounds. In each, every choice is timed
between two runs without filters, so that a change in the machine's speed cancels.
"""

import argparse
import asyncio
import json
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

import numpy as np
import soundfile

from host_cost import CLIP_SECONDS, CONFIG, WORDS_A_CLIP, InstantBackend, microseconds_each, stream_all
from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy_engines.backend import NO_TOKENS, Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.cuda.packing import BATCH_FRAMES, PackedLayout
from tachy_engines.vocabulary import WORD_MARK, Vocabulary

FRAMES_A_WORD, CHUNK_SAMPLES = 4, 1280
FILTERS = {
    "numbers": "digits",
    "replace": {"gonna": "going to", "new york": "NYC"} | {f"product {n}": f"P{n}" for n in range(100)},
    "redact": "numbers",
}
CHOICES = {name: {name: value} for name, value in FILTERS.items()} | {"all": FILTERS}


class Reader(InstantBackend):
    """Says the words one after another. One of four letters or more has two tokens."""

    packs = True
    """Whether it packs each batch's samples, as the host must for a GPU."""

    def __init__(self, words: list[str], streams: int) -> None:
        super().__init__(streams)
        self._layout = PackedLayout(CONFIG.encoder, BATCH_FRAMES)
        self._staging = {name: np.zeros(shape, kind) for name, (kind, shape) in self._layout.fields().items()}
        pieces: dict[str, int] = {}
        self._words = [
            [pieces.setdefault(piece, len(pieces)) for piece in (WORD_MARK + word[:3], word[3:]) if piece]
            for word in words
        ]
        self.vocabulary = Vocabulary(tuple(pieces))
        starts = range(0, len(words) - WORDS_A_CLIP, WORDS_A_CLIP)
        self.clip_count = len(starts)
        self._clips = cycle([self._tokens(first, WORDS_A_CLIP, 0) for first in starts])
        self._single = [self._tokens(first, 1, 0) for first in range(len(words))]

    def _tokens(self, first: int, count: int, frame: int) -> Tokens:
        placed = [
            (token, frame + FRAMES_A_WORD * number)
            for number, word in enumerate(self._words[first : first + count])
            for token in word
        ]
        ids, frames = np.array(placed, np.int32).T.copy()
        return Tokens(ids, frames, np.full_like(frames, 3), np.full(len(ids), -0.1, np.float32))

    def step(self, clips):
        if self.packs:
            self._layout.pack(clips, self._staging)
        return FinishedStep([next(self._clips) for _ in clips])

    def step_live(self, chunks):
        return FinishedStep(list(map(self._in_stream, chunks.slots, chunks.numbers.tolist())))

    def _in_stream(self, slot: int, frame: int) -> Tokens:
        if frame % FRAMES_A_WORD:
            return NO_TOKENS
        word = self._single[(slot * 97 + frame // FRAMES_A_WORD) % len(self._single)]
        return word._replace(frames=word.frames + frame)


def transcribe_all(recognizer: Recognizer, sources: list, options: dict) -> None:
    assert sum(len(one.words) for one in recognizer.transcribe_many(sources, **options)) > len(sources)


def costs(words: int, work, rounds: int) -> dict:
    def cost(options: dict) -> float:
        return microseconds_each(words / 1000, partial(work, options)) / 1000

    for options in CHOICES.values():
        work(options)
    bare, shares = [cost({})], {name: [] for name in CHOICES}
    for _ in range(rounds):
        for name, options in CHOICES.items():
            filtered = cost(options)
            bare.append(cost({}))
            shares[name].append(filtered / mean(bare[-2:]) - 1)
    return {"without": round(median(bare), 2)} | {name: f"{median(shares[name]):+.1%}" for name in CHOICES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--streams", type=int, default=50)
    parser.add_argument("--route", default="", help="only those with this in their name")
    parser.add_argument("--no-packing", action="store_true", help="leave out the host's copy for the GPU")
    options = parser.parse_args()
    lines = options.manifest.read_text(encoding="utf-8").splitlines()
    backend = Reader([word for line in lines for word in json.loads(line)["text"].split()], options.streams)
    backend.packs = not options.no_packing
    clips = list(np.random.default_rng(0).standard_normal((200, CLIP_SECONDS * SAMPLE_RATE), np.float32) / 20)
    checkpoint = Checkpoint("instant", CONFIG, {}, backend.vocabulary, "")
    with (
        Recognizer(checkpoint, Scheduler([lambda: backend]), options.streams) as recognizer,
        tempfile.TemporaryDirectory() as folder,
    ):
        path = Path(folder, "clip.flac")
        soundfile.write(path, clips[0], SAMPLE_RATE)
        # Every round reads the whole text.
        arrays = list(islice(cycle(clips), backend.clip_count))
        files, chunks = [path] * backend.clip_count, 400

        def live(filters: dict) -> None:
            asyncio.run(stream_all(recognizer, options.streams, chunks, clips[0][:CHUNK_SAMPLES], **filters))

        routes = {
            "7 s arrays": (len(arrays) * WORDS_A_CLIP, partial(transcribe_all, recognizer, arrays)),
            "7 s FLAC files": (len(files) * WORDS_A_CLIP, partial(transcribe_all, recognizer, files)),
            "cache-aware streams": (options.streams * chunks // FRAMES_A_WORD, live),
        }
        report = {
            name: costs(words, work, options.rounds)
            for name, (words, work) in routes.items()
            if options.route in name
        }
    print(json.dumps({"microseconds a word": report}))


if __name__ == "__main__":
    main()
