"""A stream's words to interim and final results. Only audio time counts here, never the clock."""

from collections import deque
from math import inf

from tachy.filters.stage import WordStage
from tachy.live.labelling import StreamVoices
from tachy.live.levels import Levels
from tachy.live.listener import Heard
from tachy.live.results import LiveResult, is_spoken
from tachy.text.stitching import starting_from
from tachy.text.transcript import Word, join_words

DEFAULT_ENDPOINTING = 0.6
FINAL_AFTER_PAUSE = 2.0
"""Without endpointing, this long a pause still makes words final."""
FINAL_AFTER_SPEECH = 5.0
"""Speech that goes on is made final in stretches of about this length."""
LONGEST_WORDLESS_SOUND = 5.0
"""Noise or music that never pauses holds an utterance open for this much longer than a pause would."""
EARLY_WORD_SECONDS = 0.3
"""A model may time a word this far ahead of its sound."""
MAX_FINAL_WORDS = 100
MAX_WORD_CHARACTERS = 200

_EPSILON = 1e-6
_new = tuple.__new__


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
        stage: WordStage | None,
        levels: Levels,
        start: float,
        voices: StreamVoices | None = None,
    ) -> None:
        self.due = _release_time(stage, start)
        """When the growing word becomes final, if no more is said."""
        self.language = language
        self.pause = FINAL_AFTER_PAUSE if endpointing is None else max(endpointing, min_pause)
        self._endpointing, self._growing, self._wants_interim = endpointing is not None, growing, interim
        self._words: list[Word] = []
        self._tentative: list[Word] = []
        self._stage, self._levels, self._voices = stage, levels, voices
        self._heard_tentative: list[Word] = []
        """Before the word stage."""
        self._attached = False
        self.final_until = self._said_until = self._until = start
        self._speech_start = self._pause_end = inf
        self._finals: deque[LiveResult] = deque()
        self._interim_end: float | None = None

    def hear(self, heard: Heard) -> bool:
        """True if the growing word was made final as it stood."""
        settled, tentative = self._take_in(heard)
        until = heard.until
        next_start = tentative[0].start if tentative else until
        shown, stage = tentative, self._stage
        if stage:
            settled = self._settle(stage, settled, next_start)
        for word in settled:
            self._add(word)
        if stage:
            next_start = min(next_start, stage.held_from)
        if heard.paused and until < self._pause_end < inf:  # The audio times a word's end better.
            self._pause_end = until
        if self._paused(self._pause_end, next_start):
            self._make_final(self._pause_end, self._endpointing)
        if stage:
            rest = self._rest_of_final()
            shown = tentative[:rest] + stage.preview(tentative[rest:])
        # Punctuation that comes after its utterance has ended waits for the next one.
        said = self._pause_end < inf or any(map(is_spoken, shown))
        self.due = _release_time(stage, until)
        if self._growing and tentative:
            word = tentative[-1]
            due = word.end + self.pause - _EPSILON if said or is_spoken(word) else inf
            endless = len(word.word) > MAX_WORD_CHARACTERS
            paused = self._paused(due, until)
            if endless or (paused and not (stage and stage.would_hold(tentative[rest:], until))):
                self._words += self._settle(stage, tentative, inf, until) if stage else tentative
                self._tentative, self._heard_tentative, self.due = [], [], _release_time(stage, until)
                self._make_final(min(due, until), self._endpointing and paused)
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

    def flush(self, heard: Heard, goes_on: bool = False) -> None:
        """If the stream `goes_on`, the stage keeps the words that are not yet safe to give out."""
        settled, _ = self._take_in(heard)
        if self._stage:
            settled = self._settle(self._stage, settled, inf, heard.until if goes_on else inf)
        for word in settled:
            self._add(word)
        self._tentative, self._heard_tentative, self.due = [], [], _release_time(self._stage, heard.until)
        self._make_final(heard.until, ends_utterance=True, flushed=True)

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
        end = max(end, words[-1].end if words else 0, self.final_until)
        return _new(
            LiveResult,
            (text, words, self.final_until, end, False, False, False, settled, self._attached, self.language),
        )

    def _take_in(self, heard: Heard) -> tuple[list[Word], list[Word]]:
        """Its settled and tentative words. Those from different windows are moved so as not to overlap."""
        self.language, self._until = heard.language or self.language, heard.until
        self._attached |= heard.attached
        if self._voices:
            held_from = self._stage.held_from if self._stage else inf
            self._voices.forget(heard.until, self._words[0].start if self._words else held_from)
        if heard.tentative is not None:
            self._heard_tentative = heard.tentative
        if self._growing:
            if self._rest_of_final() and self._stage and self._stage.redacts:
                self._attached = not any(map(is_spoken, (heard.settled or self._heard_tentative)[:1]))
            return heard.settled, self._heard_tentative
        settled = _in_order(heard.settled, max(self._said_until, self.final_until))
        self._said_until = settled[-1].end if settled else self._said_until
        return settled, _in_order(self._heard_tentative, max(self._said_until, self.final_until))

    def _paused(self, pause_end: float, next_start: float) -> bool:
        """Whether no word came until `pause_end`, and the audio paused as well: a model may lag or skip."""
        if next_start < pause_end:
            return False
        if not self._endpointing or next_start >= pause_end + LONGEST_WORDLESS_SOUND:
            return True
        # A cache-aware model's last frame reaches a little past the audio that it has had.
        now = self._until - (0.1 if self._growing else 0)
        latest = min(next_start + EARLY_WORD_SECONDS, now)
        return self._levels.has_pause(pause_end - self.pause / 2, latest, self.pause, now)

    def _rest_of_final(self) -> bool:
        """Whether the next word continues one that is final, and so passes the filters by."""
        return self._attached and not self._words

    def _settle(
        self, stage: WordStage, words: list[Word], next_start: float, resumes_at: float = inf
    ) -> list[Word]:
        stage.language = self.language or stage.language
        rest = self._rest_of_final()
        return words[:rest] + stage.settle(words[rest:], next_start, resumes_at)

    def _add(self, word: Word) -> None:
        if self._paused(self._pause_end, word.start):
            self._make_final(self._pause_end, self._endpointing)
        elif word.end - self._speech_start > FINAL_AFTER_SPEECH or len(self._words) >= MAX_FINAL_WORDS:
            self._make_final(word.start, ends_utterance=False)
        self._words.append(word)
        if self._pause_end == inf:
            if not is_spoken(word):
                return
            self._speech_start = word.start
        self._pause_end = word.end + self.pause - _EPSILON

    def _make_final(self, end: float, ends_utterance: bool, flushed: bool = False) -> None:
        words, self._words = self._words, []
        if self._voices and words:
            words = self._voices.labelled(words)
        text, start = join_words(words), self.final_until
        end = max(end if flushed else round(end, 3), words[-1].end if words else start, start)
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


def _release_time(stage: WordStage | None, now: float) -> float:
    """Time alone may release held words, so their listener is to call again with every chunk."""
    return now if stage and stage.held_from < inf else inf


def _in_order(words: list[Word], time: float) -> list[Word]:
    ordered: list[Word] = []
    for word in words:
        ordered += starting_from(time, [word])
        time = ordered[-1].end
    return ordered
