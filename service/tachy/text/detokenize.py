"""Tokens to timed words, all at once for a clip or a few at a time for a stream."""

import codecs
import re
from math import exp, inf

from tachy.text.transcript import UNSPACED_SCRIPTS, Word
from tachy_engines.backend import Tokens
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.vocabulary import (
    FINAL_SIGMA,
    GREEK_VOWELS,
    SIGMA_INSIDE_A_WORD,
    UNKNOWN_MARK,
    WORD_MARK,
    Vocabulary,
)

# What a token does. The first three are nearly all of speech, and take the short way through `spell`.
CONTINUES, STARTS, SPACE, WRITES, BYTE, UNKNOWN, NAMES_LANGUAGE = range(7)

_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_SPACES_AND_RUNS = re.compile(r"\s|\S+")
_new = tuple.__new__  # Three times as fast as Word(...).


class Alphabet:
    """A vocabulary, tabulated for spelling."""

    def __init__(self, vocabulary: Vocabulary, frame_samples: int) -> None:
        self.frame_samples = frame_samples
        self.marks = vocabulary.punctuation_marks
        self.silent_marks = vocabulary.silent_marks
        self.closing_marks = vocabulary.closing_marks
        self.plain_closers = (
            frozenset(self.marks) & frozenset(self.closing_marks) & frozenset(self.silent_marks)
        )
        """Commas and full stops, which only add themselves to the word before."""
        self.lacks_final_sigma = vocabulary.lacks_final_sigma
        self.actions = [self._action(vocabulary, token) for token in range(len(vocabulary.pieces))]

    def _action(self, vocabulary: Vocabulary, token: int) -> tuple[int, str]:
        piece, surface = vocabulary.pieces[token], vocabulary.surfaces[token]
        if token in vocabulary.language_tags:
            return NAMES_LANGUAGE, vocabulary.language_tags[token]
        if token == vocabulary.unknown:
            return UNKNOWN, surface
        if vocabulary.byte_fallback and re.fullmatch("<0x[0-9A-F]{2}>", piece):
            return BYTE, piece[3:5]
        if surface == " ":
            return SPACE, ""
        letters = surface.removeprefix(" ")
        if letters.split() != [letters] or letters[0] in self.marks or _UNSPACED.match(letters):
            return WRITES, surface
        return STARTS if piece.startswith(WORD_MARK) else CONTINUES, letters


class Speller:
    """Joined by spaces, its words are NeMo's text with runs of spaces made single, but for the space
    before an opening mark or a sign, and for a final sigma.

    A word lasts from its first token to the end of its last. Punctuation adds no time to it.
    An unknown token stands for something that the model cannot write, so its word has confidence 0.
    """

    __slots__ = (
        "_alphabet", "_bytes", "_channel", "_end", "_log_prob", "_offset", "_spaces", "_start",
        "_wrote_sigma", "language", "open_text",
    )  # fmt: skip

    def __init__(self, alphabet: Alphabet, offset: int = 0, channel: int | None = None) -> None:
        self._alphabet = alphabet
        self._offset = offset + -offset % (SAMPLE_RATE // 1000)  # Times are whole milliseconds.
        self._channel = channel
        self._bytes: codecs.IncrementalDecoder | None = None
        self._start = self._end = self._spaces = 0
        self._log_prob = 0.0
        self._wrote_sigma = False
        self.open_text = ""
        """The last word, which later tokens may add to."""
        self.language: str | None = None

    def spell(self, tokens: Tokens) -> list[Word]:
        """The words that these tokens complete."""
        words: list[Word] = []
        actions, step = self._alphabet.actions, self._alphabet.frame_samples
        offset, channel = self._offset, self._channel
        text, spaces = self.open_text, self._spaces
        start, end, lowest = self._start, self._end, self._log_prob
        ids, frames, spans, log_probs = tokens
        for token, frame, span, log_prob in zip(  # noqa: B905
            ids.tolist(), frames.tolist(), spans.tolist(), log_probs.tolist()
        ):
            action, letters = actions[token]
            if action == CONTINUES and text and not spaces:
                text += letters
                end = frame + span
                if log_prob < lowest:
                    lowest = log_prob
            elif action <= STARTS:
                if text:
                    begins, ends = (offset + start * step) / SAMPLE_RATE, (offset + end * step) / SAMPLE_RATE
                    words.append(_new(Word, (text, begins, ends, exp(lowest), channel)))
                text, start, end = letters, frame, frame + span  # Three at a time need no tuple.
                lowest, spaces = log_prob, 0
            elif action == SPACE:
                spaces += 1
            elif action == WRITES and text and not spaces and letters in self._alphabet.plain_closers:
                text += letters
            else:
                self.open_text, self._start, self._end, self._log_prob = text, start, end, lowest
                self._spaces = spaces
                self._write(action, letters, frame, span, log_prob, words)
                text, start, end, lowest = self.open_text, self._start, self._end, self._log_prob
                spaces = self._spaces
        self.open_text, self._spaces = text, spaces
        self._start, self._end, self._log_prob = start, end, lowest
        return list(map(_with_sigma_checked, words)) if self._wrote_sigma else words

    def spell_all(self, tokens: Tokens) -> list[Word]:
        """For a clip, whose last word is complete too."""
        return self.spell(tokens) + self.open_word()

    def open_word(self) -> list[Word]:
        """The last word as it stands, if there is one."""
        if not self.open_text:
            return []
        offset, step = self._offset, self._alphabet.frame_samples
        start, end = (offset + self._start * step) / SAMPLE_RATE, (offset + self._end * step) / SAMPLE_RATE
        word = _new(Word, (self.open_text, start, end, exp(self._log_prob), self._channel))
        return [_with_sigma_checked(word) if self._wrote_sigma else word]

    def forget_open_word(self) -> None:
        """Keep only its last character, which is all that decides whether a later token joins it."""
        self.open_text, self._log_prob = self.open_text[-1:], 0.0

    def _write(
        self, action: int, text: str, frame: int, span: int, log_prob: float, words: list[Word]
    ) -> None:
        if action == NAMES_LANGUAGE:
            self.language, self._spaces = text, 0
            return
        if action == BYTE:
            self._bytes = self._bytes or codecs.getincrementaldecoder("utf-8")("replace")
            text = self._bytes.decode(bytes.fromhex(text))
        elif action == UNKNOWN:
            if self._alphabet.lacks_final_sigma and not self._spaces and self.open_text[-1:] in GREEK_VOWELS:
                text, self._wrote_sigma = FINAL_SIGMA, True
            else:
                log_prob = -inf
        marks, closing_marks = self._alphabet.marks, self._alphabet.closing_marks
        for run in (text,) if len(text) == 1 else _SPACES_AND_RUNS.findall(text):
            if run.isspace():
                self._spaces += 1
                continue
            if run[0] in marks:
                attaches = run[0] in closing_marks or self.open_text.endswith(UNKNOWN_MARK)
                apart = self._spaces > attaches
            else:
                apart = bool(self._spaces or (_UNSPACED.match(run) and _UNSPACED.match(self.open_text[-1:])))
            if apart or not self.open_text:
                words += self.open_word()
                self.open_text, self._start, self._end, self._log_prob = "", frame, frame, log_prob
            self.open_text += run
            self._spaces = 0
            if run not in self._alphabet.silent_marks:
                self._end, self._log_prob = frame + span, min(self._log_prob, log_prob)


def _with_sigma_checked(word: Word) -> Word:
    """An unknown token that more letters followed was no final sigma after all."""
    text, mistaken = SIGMA_INSIDE_A_WORD.subn(UNKNOWN_MARK, word.word)
    return word._replace(word=text, confidence=0.0) if mistaken else word


def ending_by(limit: float, words: list[Word]) -> list[Word]:
    """Pull in the last words' times, in place: a last frame or a TDT jump may reach past the audio."""
    index = len(words) - 1
    while index >= 0 and (word := words[index]).end > limit:
        words[index] = _new(Word, (word.word, min(word.start, limit), limit, word.confidence, word.channel))
        index -= 1
    return words
