"""Runs of three or more digits become a marker."""

from math import inf

from tachy.filters.digit_runs import GROUP_DIGITS, JOINING_WORDS, MOST_ASIDE_WORDS, chains, reach
from tachy.filters.number_words import load_number_words
from tachy.filters.numerals import HOMOPHONES, UNREADABLE, Numerals, numerals
from tachy.filters.rewriting import plain, runs_on, split_marks
from tachy.filters.stage import Context
from tachy.text.transcript import Word, rewritten

MARKER = "[REDACTED]"
MOST_JOINING_WORDS = 2
MOST_WORDS_IN_A_MARKER = 40
"""It bounds what a stream holds back."""
WITHHELD = "Words in a script whose number words are not known were withheld, as they might be numbers."

_REACH = MOST_ASIDE_WORDS + 3
"""Back to a number that the next may continue, and two words that may make that one count."""


class RedactionFilter:
    def __init__(self, language: str | None) -> None:
        load_number_words()
        self._numerals: Numerals = numerals(language)
        self.interest = self._numerals.digits.__getitem__

    def undecided(self, words: list[Word], context: Context) -> int:
        """A number that is still short waits even past `finalize`: it may be how a card number begins."""
        heard, offset, counted = self._with_earlier(words, context)
        if not counted:
            return int(bool(self._numerals[words[-1].word]) and runs_on(words[-1], context.next_start))
        found = chains(heard, counted, self._numerals)
        hidden = {place for chain in found for place in chain.hidden(heard)}
        # The first place at which another number word may turn up, and the earliest time.
        horizon, start = len(heard), min(context.next_start, context.resumes_at)
        may_count = self._numerals[words[-1].word] and horizon - 1 not in counted
        if may_count and runs_on(words[-1], context.next_start):
            horizon, start = horizon - 1, words[-1].start
        held = horizon
        if found:
            terms = found[-1].last_stretch(heard)
            places = [term.place for term in terms]
            in_time = start - heard[places[-1]].end < terms[-1].wait
            if in_time and reach(heard, places[-1], horizon, start) is not None:
                held = next((place for place in places if place >= offset and place not in hidden), held)
        markers = self._markers(heard, sorted(place for place in hidden if offset <= place < held))
        if markers and context.next_start < inf:
            start = heard[held].start if held < len(heard) else start
            held = markers[-1][0] if self._extends(heard, markers[-1], held, start) else held
        return len(heard) - held

    def rewrite(self, words: list[Word], count: int, context: Context) -> tuple[list[Word], int]:
        if context.tentative and len(words) == 1 and not ((one := self._numerals[words[0][0]]) and one.sure):
            return [], 1
        hidden = self._hidden(words, context)
        shown = self._safe_to_show(words, hidden) if context.tentative else count
        if not hidden:
            return words[:shown], count
        done: list[Word] = []
        used = 0
        for first, end in self._markers(words, hidden):
            if first >= shown:
                break
            run = words[first:end]
            if any(self._numerals[word.word] is UNREADABLE for word in run):
                context.warn(WITHHELD)
            marked = split_marks(run[0].word)[0] + MARKER + split_marks(run[-1].word)[2]
            done += words[used:first] + rewritten(run, marked)
            used = end
        return done + words[used:shown], max(used, count)

    def _hidden(self, words: list[Word], context: Context) -> list[int]:
        heard, offset, counted = self._with_earlier(words, context)
        if not counted or sum([self.interest(heard[place][0]) for place in counted]) < GROUP_DIGITS:
            return []
        found = chains(heard, counted, self._numerals)
        return [place - offset for chain in found for place in chain.hidden(heard) if place >= offset]

    def _with_earlier(self, words: list[Word], context: Context) -> tuple[list[Word], int, list[int]]:
        """The words behind earlier ones that may be in a run with them, where they start, and the numbers."""
        if not (before := context.before):
            return words, 0, self._numerals.counted(words, context.places)
        heard = [*before[-_REACH:], *words]
        counted = self._numerals.counted(heard)
        if counted and counted[0] < _REACH < len(before):
            heard = [*before, *words]
            counted = self._numerals.counted(heard)
        return heard, len(heard) - len(words), counted

    def _safe_to_show(self, words: list[Word], hidden: list[int]) -> int:
        """Tentative words stop short of any number, and of the last word, which may be half of one."""
        bare = next((place for place in self._numerals.counted(words) if place not in hidden), len(words))
        shown = len(words) if bare == len(words) and len(words) - 1 in hidden else min(bare, len(words) - 1)
        while shown and shown - 1 not in hidden and self._numerals.may_be_digit(words[shown - 1]):
            shown -= 1
        return shown

    def _markers(self, words: list[Word], hidden: list[int]) -> list[tuple[int, int]]:
        """The first and the end of each stretch of words that becomes one marker."""
        spans: list[tuple[int, int]] = []
        for place in hidden:
            if spans and self._extends(words, spans[-1], place, words[place].start):
                spans[-1] = spans[-1][0], place + 1
            else:
                spans.append((place, place + 1))
        return spans

    def _extends(self, words: list[Word], span: tuple[int, int], place: int, start: float) -> bool:
        """Whether a marker would take in a hidden word at `place`, and the words on the way to it."""
        first, end = span
        if place - end > MOST_JOINING_WORDS or place - first >= MOST_WORDS_IN_A_MARKER:
            return False
        last = self._numerals[words[end - 1].word]
        joining = JOINING_WORDS | HOMOPHONES if last and last.value in range(10) else JOINING_WORDS
        starts = [*(word.start for word in words[end:place]), start]
        between = (plain(word.word) for word in words[end:place])
        return joining.issuperset(between) and all(map(runs_on, words[end - 1 : place], starts))
