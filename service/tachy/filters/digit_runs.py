"""Which words belong to a run of three or more digits, spoken or written.

Number words with nothing but hesitations and asides between them make a group. Groups with one other word
between them, which may be a misheard digit, make a chain. Where numbers stand in a row, someone is reading
digits out, and the chain is one run. Otherwise it takes a telephone number's length to be one.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from tachy.filters.number_words import CONJUNCTIONS
from tachy.filters.numerals import HESITATIONS, HOMOPHONES, Numerals
from tachy.filters.rewriting import plain, word_set
from tachy.text.transcript import Word

GROUP_DIGITS = 3
CHAIN_DIGITS = 7
"""The shortest telephone number."""
MOST_ASIDE_WORDS = 4
LONGEST_PAUSE = 15.0
WAIT_SECONDS = 4.0
"""A short number is hidden for what follows it only within this time, for which a stream holds it back."""
READING_WAIT_SECONDS = 10.0
"""The same for two digits in a row. They are seldom an answer, and the model may miss the next group."""

_SIGNS = word_set("""
    dash hyphen slash space point dot comma dollar dollars euro euros pound pounds
    komma strich tiret virgule guion coma punto trattino virgola traço vírgula streepje
""")
_REMARKS = word_set("""
    oh double triple then next followed by sorry wait hold hang on let let's me see it's that's ok okay yes
    yeah yep right dann doppel puis luego doble poi doppio depois dan dubbel
""")
JOINING_WORDS = HESITATIONS | CONJUNCTIONS | _SIGNS
"""Between hidden words they go into the marker."""
ASIDES = JOINING_WORDS | _REMARKS | {""}
"""The empty word is a mark that stands by itself."""
RANGE_WORDS = CONJUNCTIONS | HOMOPHONES
"""Between just two short numbers they make a range. Among more they are asides, or misheard digits."""
_DIGITS = attrgetter("digits")


class Term(NamedTuple):
    """A word that counts as digits."""

    place: int
    digits: int
    opens_group: bool
    in_range: bool
    """A range word stands before it."""

    @property
    def wait(self) -> float:
        return WAIT_SECONDS if self.opens_group or self.in_range or not self.digits else READING_WAIT_SECONDS


class Chain:
    def __init__(self) -> None:
        self.terms: list[Term] = []

    def hidden(self, words: Sequence[Word]) -> Iterator[int]:
        """The places of the words to hide."""
        if sum(map(_DIGITS, self.terms)) < GROUP_DIGITS:
            return
        first = 0
        for end in self._stretch_ends(words):
            terms = self.terms[:end]
            groups = _groups(terms)
            enough = GROUP_DIGITS if any(map(_is_read_out, groups)) else CHAIN_DIGITS
            if sum(map(_DIGITS, terms)) >= enough:
                yield from (term.place for term in terms[first:])
            else:
                secret = [term for group in groups if _has_long_number(group) for term in group]
                yield from (term.place for term in secret if term.place >= terms[first].place)
            first = end

    def last_stretch(self, words: Sequence[Word]) -> list[Term]:
        """The terms that a later one can still hide."""
        return self.terms[[0, *self._stretch_ends(words)][-2] :]

    def _stretch_ends(self, words: Sequence[Word]) -> list[int]:
        """It is judged at each long pause, so that nothing later changes what came before."""
        terms = self.terms
        pauses = (words[terms[n].place].start - words[terms[n - 1].place].end for n in range(1, len(terms)))
        return [n for n, pause in enumerate(pauses, start=1) if pause >= terms[n - 1].wait] + [len(terms)]


def _groups(terms: list[Term]) -> list[list[Term]]:
    groups: list[list[Term]] = []
    for term in terms:
        if term.opens_group:
            groups.append([])
        groups[-1].append(term)
    return groups


def _is_read_out(group: list[Term]) -> bool:
    """Whether it is several numbers in a row, and not a range."""
    numbers = [term for term in group if term.digits]
    return len(numbers) > 2 or (len(numbers) == 2 and not numbers[1].in_range)


def _has_long_number(group: list[Term]) -> bool:
    return any(term.digits >= GROUP_DIGITS for term in group)


def chains(words: Sequence[Word], places: list[int], numerals: Numerals) -> list[Chain]:
    """`places` are those of the words that count as digits."""
    found: list[Chain] = []
    last = None
    for place in places:
        word = words[place]
        one = numerals[word.word]
        assert one
        if last is None or (between := reach(words, last, place, word.start)) is None:
            found.append(Chain())
            term = Term(place, one.digits, True, False)
        else:
            same_number = CONJUNCTIONS.issuperset(between) and words[last].word[-1].isalpha()
            digits = 0 if same_number and one.completes(numerals[words[last].word]) else one.digits
            in_range = len(between) == 1 and between[0] in RANGE_WORDS
            term = Term(place, digits, _count_others(between) > 0, in_range)
        found[-1].terms.append(term)
        last = place
    return found


def reach(words: Sequence[Word], last: int, place: int, start: float) -> list[str] | None:
    """The words between two numbers, or None if the second is too far off to continue the first."""
    if place - last > MOST_ASIDE_WORDS + 1 or start - words[last].end >= LONGEST_PAUSE:
        return None
    between = [plain(word.word) for word in words[last + 1 : place]]
    return between if _count_others(between) <= 1 else None


def _count_others(between: list[str]) -> int:
    return sum([word not in ASIDES and word not in RANGE_WORDS for word in between])
