"""Word error rates, and the two faults that they hide: lost phrases and invented words."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from statistics import mean

from kaldialign import align

from quality.sets import Recording
from tachy import Transcript
from tachy.text.languages import base_code
from tachy.text.wer import choose_normalizer, normalized_words

LOST_RUN = 4
"""So many reference words deleted in a row are a lost phrase."""

_NO_WORD = ""
_PARENTHESES = str.maketrans("()", "  ")
"""The normalisers drop what stands between them, but here it was read aloud."""


def count(reference: str, hypothesis: str, language: str = "en") -> Counter[str]:
    """`words`, `substituted`, `deleted`, `inserted` and `lost`, after the normaliser of `tachy eval`."""
    normalizer = choose_normalizer([reference], language)
    expected, heard = (
        normalized_words(text.translate(_PARENTHESES), normalizer) for text in (reference, hypothesis)
    )
    edits = [_edit(*pair) for pair in align(expected, heard, _NO_WORD)]
    runs = [len(list(run)) for edit, run in groupby(edits) if edit == "deleted"]
    return Counter(filter(None, edits), words=len(expected), lost=sum(n for n in runs if n >= LOST_RUN))


def score(recordings: Sequence[Recording], hypotheses: Sequence[str]) -> dict:
    """With several languages, `wer_points` is the mean of theirs. A set with no text counts words written."""
    if not any(recording.text for recording in recordings):
        # Not normalised, which would drop "um" and "mm-hmm".
        written = [len(text.split()) for text in hypotheses]
        return {"words_written": sum(written), "recordings_with_words": sum(map(bool, written))}
    by_language = defaultdict(Counter)
    for recording, text in zip(recordings, hypotheses, strict=True):
        by_language[recording.language] += count(recording.text, text, recording.language)
    total = sum(by_language.values(), Counter())
    rates = {language: _wer_points(counts) for language, counts in by_language.items()}
    figures = {"wer_points": round(mean(rates.values()), 2)}
    figures |= {name: total[name] for name in ("words", "substituted", "deleted", "inserted", "lost")}
    if len(rates) > 1:
        figures["wer_points_by_language"] = {language: round(rate, 1) for language, rate in rates.items()}
    return figures


def language_score(recordings: Sequence[Recording], transcripts: Sequence[Transcript]) -> dict:
    """For a set in several languages, and over its clips whose reference has five words or more."""
    if len({recording.language for recording in recordings}) < 2:
        return {}
    right = [
        base_code(transcript.language) == recording.language
        for recording, transcript in zip(recordings, transcripts, strict=True)
        if len(recording.text.split()) >= 5
    ]
    return (
        {"language_right_percent": round(100 * mean(right), 1), "language_clips": len(right)} if right else {}
    )


def _edit(expected: str, heard: str) -> str | None:
    if expected == heard:
        return None
    return "deleted" if heard == _NO_WORD else "inserted" if expected == _NO_WORD else "substituted"


def _wer_points(counts: Counter[str]) -> float:
    return 100 * (counts["substituted"] + counts["deleted"] + counts["inserted"]) / counts["words"]
