"""What joining clips, boosting and streaming do to the word error rate, on one loaded model.

    python benchmarks/accuracy.py MANIFEST --background OTHER_MANIFEST --device cuda

joined    the clips as one file, against the clips one by one
scaling   that file ten times over: time and peak memory
boosting  100 rare words of the transcripts among 900 distractors, which come from --background;
          both stages, and the greedy step alone
live      each clip as a stream, and the joined file as one stream
delay     from the end of a word to its settling, with clips fed in real time

It prints one line of JSON for each.
"""

import argparse
import asyncio
import json
import os
import tempfile
import threading
import time
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile

import tachy
from boost_scoring import rare_list, stages
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest
from tachy.boosting.booster import checked_phrases
from tachy.live.utterances import join_results
from tachy.text.wer import choose_normalizer, count_errors

CHECKS = ("joined", "scaling", "boosting", "live", "delay")
STREAMS_AT_ONCE = 64
MESSAGE_SAMPLES = SAMPLE_RATE // 50


class Corpus:
    def __init__(self, manifest: Path, chosen: Container[int] | None = None) -> None:
        entries = [entry for n, entry in enumerate(read_manifest(manifest)) if chosen is None or n in chosen]
        self.texts = [entry.text for entry in entries]
        with ThreadPoolExecutor() as pool:
            self.clips = list(pool.map(read_audio, [entry.source for entry in entries]))
        self._normalizer = choose_normalizer(self.texts)

    def wer_points(self, hypotheses: list[str]) -> float:
        """Of one hypothesis for each clip, or of one for them all."""
        references = self.texts if len(hypotheses) == len(self.texts) else [" ".join(self.texts)]
        return round(100 * count_errors(zip(references, hypotheses, strict=True), self._normalizer).wer, 2)

    def write(self, path: Path, times: int) -> Path:
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
            for clip in self.clips * times:
                file.write(clip)
        return path


def texts_of(recognizer: tachy.Recognizer, clips: list, **options) -> list[str]:
    return [transcript.text for transcript in recognizer.transcribe_many(clips, **options)]


def live_texts(recognizer: tachy.Recognizer, clips: list) -> list[str]:
    async def hear(clip, places):
        async with places:
            with recognizer.stream(interim=False) as stream:
                await stream.feed_async(clip)
                stream.finish()
                return join_results([result async for result in stream]).text

    async def hear_all():
        places = asyncio.Semaphore(min(STREAMS_AT_ONCE, recognizer.max_streams))
        return await asyncio.gather(*(hear(clip, places) for clip in clips))

    return asyncio.run(hear_all())


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def time_and_memory(recognizer: tachy.Recognizer, path: Path) -> dict:
    sizes, done = [resident_mb()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(resident_mb())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    transcript = recognizer.transcribe(path)
    seconds = time.perf_counter() - start
    done.set()
    return {
        "audio_minutes": round(transcript.duration / 60, 1),
        "seconds": round(seconds, 3),
        "resident_mb_before": round(sizes[0]),
        "resident_mb_peak": round(max(sizes)),
    }


def scaling(recognizer: tachy.Recognizer, corpus: Corpus, folder: Path) -> dict:
    once, tenfold = (
        time_and_memory(recognizer, corpus.write(folder / "long.wav", times)) for times in (1, 10)
    )
    return {
        "once": once,
        "ten_times": tenfold,
        "time_ratio": round(tenfold["seconds"] / once["seconds"], 2),
        "memory_ratio": round(tenfold["resident_mb_peak"] / once["resident_mb_peak"], 3),
    }


def boosting(
    recognizer: tachy.Recognizer, corpus: Corpus, plain: list[str], background: Path, lists: int
) -> dict:
    other_texts = [entry.text for entry in read_manifest(background)]
    booster = recognizer._pipeline.booster

    def boosted(listed):
        graph_only = booster.compile(checked_phrases(listed))._replace(respeller=None)
        with patch.object(booster, "compile", lambda _: graph_only):
            greedy = texts_of(recognizer, corpus.clips, boost=listed)
        return greedy, texts_of(recognizer, corpus.clips, boost=listed)

    return stages(
        corpus.texts, plain, [rare_list(corpus.texts, other_texts, n) for n in range(lists)], boosted
    )


async def delay(recognizer: tachy.Recognizer, clips: list) -> dict:
    """The clock runs from when a word's last sample was due, so computing is inside it."""

    async def send(stream, clip):
        for end in range(MESSAGE_SAMPLES, len(clip), MESSAGE_SAMPLES):
            await asyncio.sleep(start + end / SAMPLE_RATE - time.perf_counter())
            await stream.feed_async(clip[end - MESSAGE_SAMPLES : end])
        stream.finish()

    async def hear(clip):
        with recognizer.stream() as stream:
            sender, counted = asyncio.create_task(send(stream, clip)), 0
            async for result in stream:
                settled = len(result.words) if result.is_final else len(result.text[: result.settled].split())
                if not result.flushed:
                    delays.extend(
                        time.perf_counter() - start - word.end for word in result.words[counted:settled]
                    )
                counted = 0 if result.is_final else settled
            await sender

    delays, start = [], time.perf_counter()
    await asyncio.gather(*map(hear, clips))
    median, longest = np.quantile(delays, [0.5, 1]).round(2)
    return {"streams": len(clips), "words": len(delays), "median_seconds": median, "longest_seconds": longest}


def report(check: str, **figures) -> None:
    print(json.dumps({"check": check, **figures}), flush=True)


def run_checks(recognizer: tachy.Recognizer, corpus: Corpus, options: argparse.Namespace) -> None:
    plain = texts_of(recognizer, corpus.clips)
    report(
        "clips", devices=recognizer.scheduler.devices, clips=len(plain), wer_points=corpus.wer_points(plain)
    )
    with tempfile.TemporaryDirectory() as name:
        if "joined" in options.checks:
            joined = recognizer.transcribe(corpus.write(Path(name, "long.wav"), 1))
            report(
                "joined", minutes=round(joined.duration / 60, 1), wer_points=corpus.wer_points([joined.text])
            )
        if "scaling" in options.checks:
            report("scaling", **scaling(recognizer, corpus, Path(name)))
    if "boosting" in options.checks:
        report("boosting", **boosting(recognizer, corpus, plain, options.background, options.lists))
    if "live" in options.checks:
        *apart, together = live_texts(recognizer, [*corpus.clips, np.concatenate(corpus.clips)])
        report("live", wer_points=corpus.wer_points(apart), joined_wer_points=corpus.wer_points([together]))
    if "delay" in options.checks:
        longest = sorted(corpus.clips, key=len)[-options.paced :]
        report("delay", **asyncio.run(delay(recognizer, [clip[: 7 * SAMPLE_RATE] for clip in longest])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--background", type=Path, help="a manifest whose words say what is rare")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--clips", type=int, help="use only the first so many")
    parser.add_argument("--lists", type=int, default=5, help="random lists to boost")
    parser.add_argument("--paced", type=int, default=16, help="streams at once for the delay; 1 on a CPU")
    options = parser.parse_args()
    if "boosting" in options.checks and not options.background:
        parser.error("boosting needs --background")
    corpus = Corpus(options.manifest, range(options.clips) if options.clips else None)
    with tachy.load(options.model, options.device, threads=options.threads) as recognizer:
        run_checks(recognizer, corpus, options)


if __name__ == "__main__":
    main()
