"""From a recording and its text to timed words."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice, product

from tachy.alignment.hearing import Hearing, temporary_spool
from tachy.alignment.stretches import Divider, Stretch, matching_runs
from tachy.alignment.words import WrittenWord, heard_words, written_words
from tachy.audio import AudioError, AudioSource, open_audio
from tachy.audio.tracks import ANY_TRACK, TrackChoice
from tachy.text.languages import ModelLanguages
from tachy.text.transcript import Transcript, Word, detecting_language, join_words
from tachy_engines.backend import Tokens
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.encoder import FrozenEncoder
from tachy_engines.errors import OptionError
from tachy_engines.lattice.head import Barred, Head

LOW_CONFIDENCE = 0.05
_CONTEXT_WORDS = 4
"""The predictor starts afresh this far before each stretch, as it was never trained on long texts."""
_STRETCHES_AT_ONCE = 32
_UNWRITTEN_SECONDS, _PAUSE_SECONDS = 1.0, 0.2
"""How far a number may go on after its last figure, and the gap that ends it sooner."""
_CUE_TIMES = re.compile(r"\d:\d\d[.,]\d{3} *--> *\d")


class Alignment:
    """Checks the text when it is made, before any engine needs to be opened."""

    def __init__(self, checkpoint: Checkpoint, text: str, language: str | None = None) -> None:
        self._checkpoint = checkpoint
        self._lone_spaces = [
            token for token, text in enumerate(checkpoint.vocabulary.surfaces) if text == " "
        ]
        self._languages = ModelLanguages(checkpoint)
        self._prompt, self._language, self._warnings = self._languages.choose(language)
        if _CUE_TIMES.search(text):
            raise OptionError("The text is subtitles. Take out their numbers and times, and give the words.")
        if text.startswith("{\\rtf"):
            raise OptionError("The text is rich text (RTF). Save it as plain text.")
        self._words = written_words(text, checkpoint.vocabulary)
        if not any(word.key for word in self._words):
            raise OptionError("The text has no words. Give the recording's transcript, as plain text.")
        if not any(word.tokens for word in self._words):
            raise OptionError(
                f"{checkpoint.name} cannot spell any word of the text. Use a model for its language."
            )

    def run(
        self,
        audio: AudioSource,
        encoder: FrozenEncoder,
        head: Head,
        report: Callable[[float, float | None], None] = lambda heard, expected: None,
        track: TrackChoice = ANY_TRACK,
    ) -> Transcript:
        """`report` is told the seconds heard, and those that the recording is expected to have."""
        with temporary_spool() as spool, open_audio(audio, track=track) as reader:
            hearing = Hearing(self._checkpoint.config, spool)
            for seconds in hearing.listen(reader, encoder, head, self._prompt):
                report(seconds, reader.expected_seconds)
            if not hearing.frames:
                raise AudioError(
                    "The recording is too short to hold a word. Check that it is the right file."
                )
            spoken = [WrittenWord(word.text, word.key, word.tokens) for word in self._words if word.key]
            timed = self._time(spoken, hearing, head)
            in_text = [next(timed) if word.key else None for word in self._words]
        words = _filled(self._words, in_text)
        words = _apart(self._figures_to_their_ends(words, hearing), math.floor(reader.seconds * 1000) / 1000)
        warnings = (*self._warnings, *reader.warnings, *_doubts(spoken, words))
        transcript = Transcript(join_words(words), words, reader.seconds, self._language, warnings)
        return detecting_language(transcript, self._languages.codes)

    def _time(self, words: Sequence[WrittenWord], hearing: Hearing, head: Head) -> Iterator[Word | None]:
        heard = heard_words(hearing.tokens, self._checkpoint.vocabulary)
        runs = matching_runs(words, heard)
        for run in runs:
            for index, own in zip(*run, strict=True):
                # The model's own capitals, punctuation and split into pieces are the ones that it expects.
                if words[index].tokens and len(heard[own].tokens) <= 2 * len(words[index].tokens) + 8:
                    words[index].tokens = heard[own].tokens

        def tokens_of(indices: range) -> list[int]:
            return [token for index in indices for token in words[index].tokens]

        stretches = Divider(words, heard, hearing.frames).stretches(runs)
        while batch := list(islice(stretches, _STRETCHES_AT_ONCE)):
            histories = [tokens_of(range(max(0, own.start - _CONTEXT_WORDS), own.stop)) for own, _ in batch]
            for stretch, predictions in zip(batch, head.predict(histories), strict=True):
                labels = tokens_of(stretch.words)
                frames, states = hearing.read(stretch.frames), predictions[-len(labels) - 1 :]
                path = head.align(frames, states, labels, self._figures_barred(labels))
                yield from self._words_on(path, stretch, words, hearing)

    def _figures_barred(self, labels: Sequence[int]) -> Barred:
        """A lone space is how a model chooses figures. Liking "19" must not count against "nineteen"."""
        starts_word, spaces = self._checkpoint.vocabulary.starts_word, self._lone_spaces
        spelt = [place for place, label in enumerate(labels) if starts_word[label] and label not in spaces]
        return list(product(spelt, spaces))

    def _words_on(
        self, path: Tokens, stretch: Stretch, words: Sequence[WrittenWord], hearing: Hearing
    ) -> Iterator[Word | None]:
        steps = zip(*(part.tolist() for part in path), strict=True)
        for word in (words[index] for index in stretch.words):
            own = list(islice(steps, len(word.tokens)))
            spoken = [step for step in own if self._is_spoken(step[0])]
            if not spoken:
                yield None
                continue
            _, frames, spans, log_probs = zip(*spoken, strict=True)
            start = hearing.seconds(stretch.frames.start + frames[0])
            end = hearing.seconds(stretch.frames.start + frames[-1], max(spans[-1], 1))
            yield Word(word.text, round(start, 3), round(end, 3), math.exp(min(log_probs)))

    def _figures_to_their_ends(self, words: list[Word], hearing: Hearing) -> list[Word]:
        """The last digit of "$4.99" comes before "cents" is said. Add what was heard before the next word."""
        for index, word in enumerate(words):
            if word.confidence < LOW_CONFIDENCE or not any(map(str.isdigit, word.word)):
                continue
            following = (later.start for later in words[index + 1 : index + 4] if later.end > later.start)
            limit, end = min(next(following, math.inf), word.end + _UNWRITTEN_SECONDS), word.end
            first = bisect_left(hearing.tokens, word.start, key=lambda heard: hearing.seconds(heard[1]))
            for place in range(first, len(hearing.tokens)):
                token, frame = hearing.tokens[place]
                if hearing.seconds(frame) >= min(limit, end + _PAUSE_SECONDS):
                    break
                if self._is_spoken(token):
                    end = max(end, hearing.seconds(frame, hearing.spans[place]))
            words[index] = word._replace(end=round(end, 3))
        return words

    def _is_spoken(self, token: int) -> bool:
        vocabulary = self._checkpoint.vocabulary
        return bool(vocabulary.surfaces[token].strip()) and not vocabulary.is_punctuation[token]


def _filled(written: Sequence[WrittenWord], timed: Sequence[Word | None]) -> list[Word]:
    """Words without a time share the gap that they stand in."""
    words: list[Word] = []
    for untimed, group in groupby(zip(written, timed, strict=True), lambda pair: pair[1] is None):
        own = list(group)
        if not untimed:
            words += [word for _, word in own if word]
            continue
        following = timed[len(words) + len(own)] if len(words) + len(own) < len(timed) else None
        # At either end of the text, there is no telling how much of the audio is theirs.
        count = sum(bool(word.key) for word, _ in own)
        start = words[-1].end if words else max(0.0, (following.start if following else 0) - count)
        end = max(start, following.start if following else start + count)
        share = (end - start) / max(count, 1)
        for loose, _ in own:
            if loose.opens and not count:
                start = end
            reached = start + share * bool(loose.key)
            words.append(Word(loose.text, round(start, 3), round(reached, 3), 0.0 if loose.key else 1.0))
            start = reached
    return words


def _apart(words: list[Word], duration: float) -> list[Word]:
    """Stretches overlap by a few frames. Where words collide, a doubtful one gives way."""
    for index, word in enumerate(words):
        if word.confidence >= LOW_CONFIDENCE or not index:
            continue
        reached = max(words[index - 1].end, word.start)
        words[index] = word._replace(start=reached, end=max(reached, word.end))
    limit = duration
    for index in reversed(range(len(words))):
        end = min(words[index].end, limit)
        limit = min(words[index].start, end)
        words[index] = words[index]._replace(start=limit, end=end)
    return words


def _doubts(spoken: Sequence[WrittenWord], words: Sequence[Word]) -> Iterator[str]:
    unspellable = [word.text for word in spoken if not word.tokens]
    if unspellable:
        yield (
            f"The model cannot spell {len(unspellable):,} word(s), such as {unspellable[0]!r:.40}. They are "
            "timed by their neighbours, with confidence 0. Write them out as they are spoken."
        )
    doubtful = sum(word.confidence < LOW_CONFIDENCE for word in words)
    if doubtful > len(spoken) / 2:
        yield f"{doubtful:,} of {len(spoken):,} words have low confidence. Is this the right text?"
