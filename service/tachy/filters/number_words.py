"""The words that spell numbers in each known language, from Unicode's CLDR rules."""

import re
from collections.abc import Iterator
from functools import cache

from unicode_rbnf import RbnfEngine

from tachy.filters.rewriting import folded, word_set

LANGUAGES = word_set("bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk")

CONJUNCTIONS = frozenset({"and", "und", "et", "y", "e", "en", "og", "och", "i", "u", "și", "şi", "\u0438"})
"""They stand between the parts of one number."""
PER_CENT = frozenset(
    {("per", "cent"), ("pour", "cent"), ("por", "ciento"), ("por", "cento"), ("per", "cento")}
)

_REGIONAL_RULES = ("fr_CH", "pt_PT")
_ENGLISH_IN_CYRILLIC = "зеро ван ту три фор файв сикс севен эйт найн"
"""The default model may write a few English digits this way when it hears them by themselves."""
_BEYOND_THE_RULES = {
    "cs": {"jednička": 1, "dvojka": 2, "trojka": 3, "čtyřka": 4, "pětka": 5, "šestka": 6, "sedmička": 7}
    | {"osmička": 8, "devítka": 9},
    "da": {"hundred": 100, "tusinde": 1000},
    "de": {"zwo": 2, "hundert": 100, "tausend": 1000},
    "el": {"εφτά": 7, "οχτώ": 8, "εννιά": 9, "χιλιάδες": 1000},
    "en": {"nought": 0, "naught": 0, "hundredth": 100, "thousandth": 1000, "trillion": 10**12}
    | {"twenties": 20, "thirties": 30, "forties": 40, "fifties": 50, "sixties": 60, "seventies": 70}
    | {"eighties": 80, "nineties": 90}
    | {word: digit for digit, word in enumerate(_ENGLISH_IN_CYRILLIC.split())},
    "fi": {"yks": 1, "kaks": 2, "viis": 5, "kuus": 6, "seiska": 7, "kasi": 8, "ysi": 9, "ykkönen": 1}
    | {"kakkonen": 2, "kolmonen": 3, "nelonen": 4, "vitonen": 5, "kutonen": 6}
    | {"sataa": 100, "tuhatta": 1000, "miljoona": 10**6, "miljoonaa": 10**6},
    "fr": {"octante": 80},
    "hu": {"két": 2, "millió": 10**6, "milliárd": 10**9},
    "it": {"cent": 100, "mila": 1000, "tré": 3},
    "lt": {"tūkstančių": 1000},
    "lv": {"simts": 100, "simti": 100, "tūkstotis": 1000, "tūkstoši": 1000},
    "nl": {"één": 1},
    "pt": {"meia": 6, "quatorze": 14},
    "ro": {"un": 1},
    "ru": {"нуль": 0},
    "sk": {"dve": 2},
    "sv": {"hundra": 100, "tusen": 1000},
}
"""What people say when they read digits out, and bare forms that the rules only give in compounds."""
_INFLECTED = frozenset({*range(21), *range(21, 100, 10), *range(22, 100, 10), *range(100, 1001, 100), 2000})
_PLAIN = frozenset({*range(102), 5000, 21_000, 10**6, 2 * 10**6, 5 * 10**6, 10**9, 2 * 10**9, 5 * 10**9})
_NOMINATIVE = re.compile("spellout-(numbering|cardinal(-(masculine|feminine|neuter|common))?)")
_ARTICLES = ("o", "il")
"""The rules' "o sută" in Romanian and "ħdax-il" in Maltese would teach them as numbers."""
_SHORTEST_COMPOUND, _LONGEST_COMPOUND = 6, 120


def load_number_words() -> None:
    """It takes most of a second, once, which should not fall on a thread that others wait for."""
    _tables()


def values_of(word: str) -> dict[str, int]:
    """For each language that has this word, its value there.

    For a word that is part of a number of a hundred or more, only the size is right.
    """
    words, hundreds = _tables()
    word = _spelling(word)
    if word in words:
        return words[word]
    if not _SHORTEST_COMPOUND <= len(word) <= _LONGEST_COMPOUND or not hundreds.search(word):
        return {}
    return dict.fromkeys(_languages_of_compound(word, words), 100)


def _languages_of_compound(word: str, words: dict[str, dict[str, int]]) -> set[str]:
    """Those in which it is number words written together, like "zweihundertdrei"."""
    reaching: dict[int, set[str]] = {0: set(LANGUAGES)}
    for start in range(len(word)):
        if languages := reaching.get(start):
            for end in range(start + 1, len(word) + 1):
                part = word[start:end]
                joins = part in CONJUNCTIONS and start > 0 and end < len(word)
                if shared := languages if joins else languages.intersection(words.get(part, ())):
                    reaching.setdefault(end, set()).update(shared)
    return reaching.get(len(word), set())


def _spelling(word: str) -> str:
    return folded(word).replace("ş", "ș").replace("ё", "\u0435").rstrip("'")


@cache
def _tables() -> tuple[dict[str, dict[str, int]], re.Pattern[str]]:
    words: dict[str, dict[str, int]] = {}
    for rules in (*sorted(LANGUAGES), *_REGIONAL_RULES):
        for word, value in _spelled(rules):
            words.setdefault(_spelling(word), {}).setdefault(rules[:2], value)
    large = {word for word, values in words.items() if max(values.values()) >= 100}
    stems = [word for word in large if not any(other in word for other in large - {word})]
    return words, re.compile("|".join(map(re.escape, stems)))


def _spelled(rules: str) -> Iterator[tuple[str, int]]:
    """Each word of some numbers, smallest first, with the number."""
    engine = RbnfEngine.for_language(rules)
    genders = list(filter(_NOMINATIVE.fullmatch, engine.rulesets))
    yield from _BEYOND_THE_RULES.get(rules, {}).items()
    for number in sorted(_INFLECTED | _PLAIN):
        forms = engine.format_number(number, ruleset_names=genders if number in _INFLECTED else genders[:1])
        for text in forms.text_by_ruleset.values():
            parts = re.split("[ -]", text)
            for part in {*parts, text.replace(" ", "")}:
                if len(parts) == 1 or (part not in CONJUNCTIONS and part not in _ARTICLES):
                    yield part, number
