"""Which filters a request's options ask for, and whether they can work in its language."""

from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from tachy.filters import number_words
from tachy.filters.figures import cardinals
from tachy.filters.figures.figures import FiguresFilter, unsupported_language
from tachy.filters.redaction import RedactionFilter
from tachy.filters.replacement import Pairs, ReplacementFilter
from tachy.filters.stage import WordFilter, WordStage
from tachy.text.languages import DETECT, base_code
from tachy.text.transcript import Word, join_words
from tachy_engines.errors import OptionError

Numbers = Literal["digits"]
Redaction = Literal["numbers"]


class FilterSelection:
    """Redaction goes first, so that no other filter can disguise a digit. Replacement has the last word."""

    def __init__(
        self,
        numbers: Numbers | None,
        replace: Pairs,
        redact: Redaction | None,
        language: str | None,
        model_languages: Collection[str],
    ) -> None:
        """`model_languages` is empty if they are not known."""
        code = base_code(language)
        self._language = None if code in DETECT else code
        self._replace, self._redacts = replace, bool(redact)
        self.warnings: tuple[str, ...] = ()
        self._figures_in: tuple[str, ...] = ()
        if redact:
            _require_number_words([code] if self._language else model_languages, bool(self._language))
        if numbers and self._language and code not in cardinals.LANGUAGES:
            self.warnings = (unsupported_language(code),)
        elif numbers:
            known = number_words.LANGUAGES.intersection(model_languages) or number_words.LANGUAGES
            self._figures_in = (code,) if self._language else tuple(sorted(known))

    def around(self, respelling: list[WordFilter]) -> list[WordFilter]:
        """All of a request's filters, in order. The first call in a process takes a second or two."""
        first: list[WordFilter] = [RedactionFilter(self._language)] if self._redacts else []
        return first + respelling + list(_rewriters(self._figures_in, self._replace))


def _require_number_words(languages: Collection[str], given: bool) -> None:
    if unknown := set(languages) - number_words.LANGUAGES:
        cause = f"The number words of {min(unknown)!r:.20} are not known"
        raise OptionError(
            f"{cause}{'' if given else ', and this model may write it'}, so numbers cannot be redacted. "
            f"Give one of these languages: {', '.join(sorted(number_words.LANGUAGES))}."
        )


@lru_cache(16)
def _rewriters(figures_in: tuple[str, ...], replace: Pairs) -> tuple[WordFilter, ...]:
    if not figures_in:
        return (ReplacementFilter(replace),) if replace else ()
    figures = FiguresFilter(figures_in)
    if not replace:
        return (figures,)
    # "Seven eleven" is to be found though it has become "7 11".
    in_figures = [(_through(figures, old), new) for old, new in replace]
    return figures, ReplacementFilter([*in_figures, *replace])


def _through(figures: FiguresFilter, text: str) -> str:
    return join_words(
        WordStage([figures], None).settle([Word(word, 0, 0, 1) for word in text.lower().split()])
    )
