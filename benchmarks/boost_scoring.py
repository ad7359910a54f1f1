"""Lists of rare words to boost, and what boosting them gains and costs."""

import random
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from kaldialign import align


class Tally(NamedTuple):
    listed_words: int = 0
    listed_misses: int = 0
    other_words: int = 0
    other_errors: int = 0
    """Every insertion counts here, that of a listed word too."""


def plain_words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def rare_list(texts: list[str], background: list[str], seed: int, rare=100, distractors=900) -> list[str]:
    """Words of `texts` that `background` lacks, among words that only `background` has, and only once."""
    said = {word for text in texts for word in plain_words(text)}
    counts = Counter(word for text in background for word in plain_words(text))
    unsaid = sorted(word for word, count in counts.items() if count == 1 and word not in said)
    draw = random.Random(seed).sample
    return draw(sorted(said - counts.keys()), rare) + draw(unsaid, distractors)


def tally(references: list[str], hypotheses: list[str], listed: list[str]) -> Tally:
    counts, is_listed = Counter(), set(listed).__contains__
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        for expected, heard in align(plain_words(reference), plain_words(hypothesis), "*"):
            if is_listed(expected):
                counts.update(listed_words=1, listed_misses=int(expected != heard))
            else:
                counts.update(other_words=int(expected != "*"), other_errors=int(expected != heard))
    return Tally(**counts)


def compare(plain: list[Tally], boosted: list[Tally]) -> dict:
    """Pooled over the lists."""
    before, after = (Tally(*map(sum, zip(*tallies, strict=True))) for tallies in (plain, boosted))
    return {
        "lists": len(plain),
        "listed_words": before.listed_words,
        "misses": before.listed_misses,
        "misses_boosted": after.listed_misses,
        "share_recovered": round(1 - after.listed_misses / max(before.listed_misses, 1), 3),
        "other_wer_change_points": round(
            100 * (after.other_errors - before.other_errors) / before.other_words, 3
        ),
    }


def stages(references: list[str], plain: list[str], lists: list[list[str]], boosted: Callable) -> dict:
    """`boosted(listed)` gives the texts after the greedy step alone, and after respelling too."""
    tallies = [[tally(references, texts, listed) for texts in (plain, *boosted(listed))] for listed in lists]
    before, greedy, both = map(list, zip(*tallies, strict=True))
    figures = "share_recovered", "other_wer_change_points"
    alone = compare(before, greedy)
    each = [compare([one], [other]) for one, other in zip(before, both, strict=True)]
    return compare(before, both) | {
        "greedy_step_alone": {name: alone[name] for name in figures},
        "each_list": [[one[name] for name in figures] for one in each],
    }
