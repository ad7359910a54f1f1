"""A stream's words to interim and final results. Only audio time counts here, never the clock."""

from collections import deque
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from tachy.filters.stage import WordStage
from tachy.text.transcript import Transcript, Word, join_words

DEFAULT_ENDPOINTING = 0.6
FINAL_AFTER_PAUSE = 2.0
"""Without endpointing, this long a pause still makes words final."""
FINAL_AFTER_SPEECH = 5.0
"""Speech that goes on is made final in stretches of about this length."""
MAX_FINAL_WORDS = 100
MAX_WORD_CHARACTERS = 200

_EPSILON = 1e-6
_new = tuple.__new__


class LiveResult(NamedTuple):
    """What was said from `start` to `end`. The next result starts at the end of the last final one."""

    text: str
    words: list[Word]
    start: float
    end: float
    is_final: bool
    """A final result never changes. An interim one is replaced by the next result."""
    ends_utterance: bool
    """A pause, `finalize` or `finish` follows."""
    flushed: bool
    """It answers one call of `finalize` or `finish`, and ends where the audio then stood. May be empty."""
    settled: int
    """So many characters of `text` will start the next result's text too. In a final, all of them."""
    attached: bool
    """Its first word belongs to the last word of the final before, with no space: a late comma, say."""
    language: str | None


def join_results(results: Iterable[LiveResult]) -> Transcript:
    """The transcript that a stream's final results add up to."""
    words: list[Word] = []
    duration, language = 0.0, None
    for result in results:
        if not result.is_final:
            continue
        added = result.words
        if result.attached and words:
            last, (rest, *added) = words[-1], added
            confidence = min(last.confidence, rest.confidence)
            end = rest.end if _is_spoken(rest) else last.end
            words[-1] = last._replace(word=last.word + rest.word, end=end, confidence=confidence)
        words += added
        duration, language = result.end, result.language or language
    return Transcript(join_words(words), words, duration, language)


def _is_spoken(word: Word) -> bool:
    return word.word.isalnum() or any(character.isalnum() for character in word.word)


class Utterances:
    """Its owner holds a lock around every call.

    With `growing`, there is at most one tentative word, and it can only be added to.
    A word `stage` may change tentative words even so, and keeps some settled ones tentative a little longer.
    """

    def __init__(
        self,
        endpointing: float | None,
        min_pause: float,
        growing: bool,
        interim: bool,
        language: str | None,
        stage: WordStage | None = None,
    ) -> None:
        self.due = inf
        """When the growing word becomes final, if no more is said."""
        self.language = language
        self._pause = FINAL_AFTER_PAUSE if endpointing is None else max(endpointing, min_pause)
        self._endpointing, self._growing, self._wants_interim = endpointing is not None, growing, interim
        self._words: list[Word] = []
        self._tentative: list[Word] = []
        self._stage = stage
        self._attached = False
        self.final_until = 0.0
        self._speech_start = self._pause_end = inf
        self._finals: deque[LiveResult] = deque()
        self._interim_end: float | None = None

    def hear(self, settled: list[Word], tentative: list[Word], until: float) -> bool:
        """Add words that will not change, and replace those that may. No other starts before `until`.

        True if the growing word was made final as it stood.
        """
        next_start = tentative[0].start if tentative else until
        shown, stage = tentative, self._stage
        if stage:
            settled = self._settle(stage, settled, next_start)
        for word in settled:
            self._add(word)
        if stage:
            next_start = min(next_start, stage.held_from)
        if next_start >= self._pause_end:
            self._make_final(self._pause_end, self._endpointing)
        if stage:
            rest = self._rest_of_final()
            shown = tentative[:rest] + stage.preview(tentative[rest:])
        # Punctuation that comes after its utterance has ended waits for the next one.
        said = self._pause_end < inf or any(map(_is_spoken, shown))
        # Time alone may release held words, so their listener is to call again with every chunk.
        self.due = until if stage and stage.held_from < inf else inf
        if self._growing and tentative:
            word = tentative[-1]
            due = word.end + self._pause - _EPSILON if said or _is_spoken(word) else inf
            endless = len(word.word) > MAX_WORD_CHARACTERS
            if endless or (until >= due and not (stage and stage.would_hold(tentative[rest:], until))):
                self._words += self._settle(stage, tentative, inf) if stage else tentative
                self._tentative, self.due = [], inf
                self._make_final(min(due, until), self._endpointing and until >= due)
                return True
            self.due = due
        if stage and self._growing and not settled and shown == self._tentative:
            return False
        tentative = shown
        retracted = self._tentative and not tentative and not settled
        if self._wants_interim and ((said and (settled or tentative)) or retracted):
            self._interim_end = until
        self._tentative = tentative
        return False

    def attach_next(self) -> None:
        """The next word continues the last final one."""
        self._attached = True

    def flush(self, settled: list[Word], end: float) -> None:
        if self._stage:
            settled = self._settle(self._stage, settled, inf)
        for word in settled:
            self._add(word)
        self._tentative, self.due = [], inf
        self._make_final(end, ends_utterance=True, flushed=True)

    def has_result(self) -> bool:
        return bool(self._finals) or self._interim_end is not None

    def take(self) -> LiveResult | None:
        """Interim results are built only when asked for, so a slow reader skips the stale ones."""
        if self._finals:
            return self._finals.popleft()
        end, self._interim_end = self._interim_end, None
        if end is None:
            return None
        words = self._words + self._tentative
        text = join_words(words)
        settled = len(text if self._growing and not self._stage else join_words(self._words))
        end = max(end, words[-1].end if words else self.final_until)
        return _new(
            LiveResult,
            (text, words, self.final_until, end, False, False, False, settled, self._attached, self.language),
        )

    def _rest_of_final(self) -> bool:
        """Whether the next word continues one that is final, and so passes the filters by."""
        return self._attached and not self._words

    def _settle(self, stage: WordStage, words: list[Word], next_start: float) -> list[Word]:
        stage.language = self.language or stage.language
        rest = self._rest_of_final()
        return words[:rest] + stage.settle(words[rest:], next_start)

    def _add(self, word: Word) -> None:
        if word.start >= self._pause_end:
            self._make_final(self._pause_end, self._endpointing)
        elif word.end - self._speech_start > FINAL_AFTER_SPEECH or len(self._words) >= MAX_FINAL_WORDS:
            self._make_final(word.start, ends_utterance=False)
        self._words.append(word)
        if self._pause_end == inf:
            if not _is_spoken(word):
                return
            self._speech_start = word.start
        self._pause_end = word.end + self._pause - _EPSILON

    def _make_final(self, end: float, ends_utterance: bool, flushed: bool = False) -> None:
        words, self._words = self._words, []
        text, start = join_words(words), self.final_until
        end = max(end if flushed else round(end, 3), words[-1].end if words else start)
        self._finals.append(
            LiveResult(
                text,
                words,
                start,
                end,
                True,
                ends_utterance,
                flushed,
                len(text),
                self._attached,
                self.language,
            )
        )
        self.final_until, self._interim_end, self._attached = end, None, False
        self._speech_start = self._pause_end = inf
