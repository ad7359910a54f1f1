"""What the host spends on a clip, a file and a live chunk, with a device that takes no time.

    python benchmarks/host_cost.py

The figures are processor time of the whole process: scheduler, pipeline and the consumer of results.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy_engines.backend import NO_TOKENS, Tokens
from tachy_engines.batch_shapes import batch_shapes
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE, ConformerConfig, HeadConfig, MelConfig, ModelConfig
from tachy_engines.cpu.backend import FinishedStep
from tachy_engines.live_layout import LiveLayout

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
from seeding.weights import seeded_vocabulary

CLIP_SECONDS = 7
TOKENS_A_CLIP, WORDS_A_CLIP = 35, 21
SAMPLES_A_TOKEN = CLIP_SECONDS * SAMPLE_RATE // TOKENS_A_CLIP
VOCABULARY = seeded_vocabulary(1024)
ENCODER = ConformerConfig(
    MelConfig(128, normalize=False), 1, 8, 1, 8, 8, False, False,
    causal_subsampling=True, conv_context=(8, 0), contexts=((70, 0),),
)  # fmt: skip
CONFIG = ModelConfig(ENCODER, HeadConfig(1024, 8, 1, 8))


@cache
def sentence(count: int = TOKENS_A_CLIP) -> Tokens:
    """Two words in three have a second token, and there are two punctuation marks."""
    start, rest, comma = (VOCABULARY.pieces.index(piece) for piece in ("\u2581ab", "cd", ","))
    ids = ([start, rest, start, start, rest] * count)[:count]
    ids[count * 2 // 5] = ids[-1] = comma
    frames = np.arange(count, dtype=np.int32) * 5 // 2
    return Tokens(np.array(ids, np.int32), frames, np.ones_like(frames), np.full(len(ids), -0.1, np.float32))


class InstantBackend:
    device, uses_host_cores, depth, live_rows = "instant", False, 2, 1024
    packing = None
    hop_seconds = 1.0

    def __init__(self, streams: int) -> None:
        self.shapes = batch_shapes(CONFIG, 64 * 10_240, 1200 * SAMPLE_RATE, growth=1.3)
        self.live = LiveLayout.of(CONFIG, streams)
        self._sentence = sentence()
        self._by_frame: dict[int, Tokens] = {}

    def step(self, clips):
        """Words from end to end, as a model writes for speech. A stretch without any would be heard again."""
        return FinishedStep([sentence(len(clip.samples) // SAMPLES_A_TOKEN or 1) for clip in clips])

    def step_live(self, chunks):
        return FinishedStep([self._live_tokens(number) for number in chunks.numbers.tolist()])

    def _live_tokens(self, frame: int) -> Tokens:
        if frame % 5 not in (0, 2):
            return NO_TOKENS
        if frame not in self._by_frame:
            index = (frame // 5 * 2 + frame % 5 // 2) % TOKENS_A_CLIP
            token = Tokens(*(column[index : index + 1] for column in self._sentence))
            self._by_frame[frame] = token._replace(frames=np.array([frame], np.int32))
        return self._by_frame[frame]

    def memory_bytes(self):
        return 0

    def close(self):
        pass


def microseconds_each(count: int, work) -> float:
    start = time.process_time()
    work()
    return round((time.process_time() - start) / count * 1e6, 1)


def transcribe_all(recognizer: Recognizer, sources: list) -> None:
    words = sum(len(transcript.words) for transcript in recognizer.transcribe_many(sources))
    assert words == WORDS_A_CLIP * len(sources), words


async def stream_all(recognizer: Recognizer, streams: int, chunks: int, chunk: np.ndarray, **options) -> None:
    async def read(stream) -> int:
        return sum([len(result.words) async for result in stream if result.is_final])

    opened = [recognizer.stream(**options) for _ in range(streams)]
    readers = asyncio.gather(*map(read, opened))
    for number in range(chunks):
        for stream in opened:
            await stream.feed_async(chunk)
        while opened[-1].heard_seconds < number * len(chunk) / SAMPLE_RATE:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0)
    for stream in opened:
        stream.finish()
    assert min(await readers) > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=10_000)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--chunks", type=int, default=100)
    options = parser.parse_args()
    # More audio than the processor's caches hold.
    clips = list(np.random.default_rng(0).standard_normal((200, CLIP_SECONDS * SAMPLE_RATE), np.float32) / 20)
    arrays = [clips[index % len(clips)] for index in range(options.clips)]
    checkpoint = Checkpoint("instant", CONFIG, {}, VOCABULARY, "")
    scheduler = Scheduler([lambda: InstantBackend(options.streams)])
    with (
        Recognizer(checkpoint, scheduler, options.streams) as recognizer,
        tempfile.TemporaryDirectory() as folder,
    ):
        path = Path(folder, "clip.flac")
        soundfile.write(path, clips[0], SAMPLE_RATE)
        files = [path] * options.files
        live = stream_all(recognizer, options.streams, options.chunks, clips[0][:1280])
        report = {
            "7 s array": microseconds_each(len(arrays), lambda: transcribe_all(recognizer, arrays)),
            "7 s FLAC file": microseconds_each(len(files), lambda: transcribe_all(recognizer, files)),
            "80 ms chunk, asyncio": microseconds_each(
                options.streams * options.chunks, lambda: asyncio.run(live)
            ),
        }
    print(json.dumps({"microseconds": report}))


if __name__ == "__main__":
    main()
