"""Words as Deepgram's answers."""

import re
import unicodedata
import uuid
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from tachy.text.transcript import Segment, Word, join_words
from tachy.text.turns import voice_name
from tachy_engines.checkpoints.checkpoint import Checkpoint

PARAGRAPH_PAUSE_SECONDS = 1.5
PARAGRAPH_SENTENCES = 5
_SPOKEN_MARKS = "%\u2030#&@"
_NUMBER = re.compile(r"[-.]\d")


def model_identity(checkpoint: Checkpoint) -> tuple[str, dict[str, str]]:
    """A UUID that follows the weights, and the model's description."""
    info = {
        "name": checkpoint.name,
        "version": checkpoint.fingerprint[:12],
        "arch": "tdt" if checkpoint.config.head.durations else "rnnt",
    }
    return str(uuid.uuid5(uuid.NAMESPACE_OID, checkpoint.fingerprint)), info


def diarizer(model_uuid: str) -> dict[str, str]:
    return {"model_uuid": model_uuid, "arch": "speaker-head"}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def warning_list(warnings: Sequence[str]) -> list[dict[str, str]]:
    """A warning about an option names it in backquotes."""
    return [
        {"parameter": text.split("`")[1], "type": "unsupported_option", "message": text}
        if " had no effect" in text and "`" in text
        else {"parameter": "", "type": "notice", "message": text}
        for text in warnings
    ]


def alternative(words: Sequence[Word], punctuate: bool, verbatim: Collection[str] = ()) -> dict[str, Any]:
    """`word` is in lower case with no punctuation, and so is the transcript unless `punctuate`.

    Words in `verbatim` lose only the marks around them.
    """
    entries: list[dict[str, Any]] = []
    total = 0.0
    labelled = bool(words) and words[0].speaker is not None
    for word in words:
        written, start, end, confidence, _ = word
        if written.isalnum():
            plain = written if written in verbatim else written.lower()
        else:
            plain = _plain_form(written, verbatim)
        entry = {"word": plain, "start": start, "end": end, "confidence": confidence}
        if punctuate:
            entry["punctuated_word"] = written
        elif not plain:
            continue
        if labelled:
            entry["speaker"] = word.speaker
        entries.append(entry)
        total += confidence
    if punctuate:
        text = join_words(words)
    elif not (text := " ".join([entry["word"] for entry in entries])).isascii():
        text = join_words([Word(entry["word"], 0, 0, 0) for entry in entries])
    return {"transcript": text, "confidence": round(total / (len(entries) or 1), 4), "words": entries}


def _plain_form(written: str, verbatim: Collection[str]) -> str:
    bare = _without_outer_marks(written)
    for form in (written, written[:-1], f"[{bare}]", bare):
        if form in verbatim and bare in form:
            return form
    return bare.lower()


def _without_outer_marks(word: str) -> str:
    """What is spoken stays: a currency, a number's sign, the vowel signs of Indic scripts."""
    first, end = 0, len(word)
    while end and _is_silent(word[end - 1]):
        end -= 1
    while first < end and _is_silent(word[first]) and not _NUMBER.match(word, first):
        first += 1
    return word[first:end]


def _is_silent(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" and character not in _SPOKEN_MARKS


def utterances(
    words: Sequence[Word], pause: float, punctuate: bool, verbatim: Collection[str]
) -> Iterator[dict[str, Any]]:
    """The stretches of one channel between pauses and changes of speaker."""
    first = 0
    for index, word in enumerate(words, start=1):
        following = words[index] if index < len(words) else None
        if (
            not following
            or following.speaker != word.speaker
            or round(following.start - word.end, 3) >= pause
        ):
            span = {"start": words[first].start, "end": word.end, "channel": word.channel or 0} | _speaker(
                word
            )
            yield {"id": str(uuid.uuid4())} | span | alternative(words[first:index], punctuate, verbatim)
            first = index


def _speaker(word: Word) -> dict[str, int]:
    return {} if word.speaker is None else {"speaker": word.speaker}


def paragraphs(sentences: Sequence[Segment]) -> dict[str, Any]:
    groups: list[list[Segment]] = []
    for sentence in sentences:
        if (
            not groups
            or len(groups[-1]) == PARAGRAPH_SENTENCES
            or sentence.speaker != groups[-1][-1].speaker
            or sentence.start - groups[-1][-1].end >= PARAGRAPH_PAUSE_SECONDS
        ):
            groups.append([])
        groups[-1].append(sentence)
    words = [[word for sentence in group for word in sentence.words] for group in groups]
    speakers_before = [None, *(group[0].speaker for group in groups)]
    texts = [
        join_words(part) if part[0].speaker == before else f"{voice_name(part[0])}: {join_words(part)}"
        for part, before in zip(words, speakers_before, strict=False)
    ]
    return {
        "transcript": "\n\n".join(texts),
        "paragraphs": [
            {
                "sentences": [{"text": one.text, "start": one.start, "end": one.end} for one in group],
                "num_words": len(group_words),
                "start": group[0].start,
                "end": group[-1].end,
            }
            | _speaker(group_words[0])
            for group, group_words in zip(groups, words, strict=True)
        ],
    }
