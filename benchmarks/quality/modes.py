"""Gives recordings to a recognizer, many at once, as files or as live streams."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np

import tachy
from quality.sets import Recording
from tachy.live.results import join_results

AT_ONCE = 128


def live_transcript(recognizer: tachy.Recognizer, samples: np.ndarray, **options) -> tachy.Transcript:
    """The finals of one stream, which is fed as fast as it takes audio."""
    with recognizer.stream(interim=False, **options) as stream:
        stream.feed(samples)
        stream.finish()
        return join_results(stream)


def transcribe_sets(
    transcribe: Callable[[np.ndarray], tachy.Transcript], sets: dict[str, list[Recording]]
) -> Iterator[tuple[str, list[tachy.Transcript]]]:
    """Yield each set as it ends. They overlap, as a few long streams would leave a GPU nearly idle."""
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        futures = {name: [pool.submit(transcribe, r.samples) for r in sets[name]] for name in sets}
        set_of = {future: name for name in sets for future in futures[name]}
        unfinished = Counter(set_of.values())
        for future in as_completed(set_of):
            name = set_of[future]
            unfinished[name] -= 1
            if not unfinished[name]:
                yield name, [done.result() for done in futures[name]]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
