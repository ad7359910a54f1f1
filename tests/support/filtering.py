"""Text through the word filters, with no model."""

from tachy.filters.replacement import checked_replacements
from tachy.filters.selection import FilterSelection
from tachy.filters.stage import WordStage
from tachy.filters.whole_recording import WholeRewriter
from tachy.text.transcript import Word, join_words

WORD_SECONDS = 0.25


def timed(text):
    """Its words, one straight after another. `|2` is a pause of two seconds."""
    words, start = [], 0.0
    for part in text.split():
        if part.startswith("|"):
            start += float(part[1:])
        else:
            words.append(Word(part, start, start + WORD_SECONDS, 0.9))
            start += WORD_SECONDS
    return words


def filters_for(numbers=None, replace=(), redact=None, language=None):
    return FilterSelection(numbers, checked_replacements(replace), redact, language, ()).around([])


def stage_for(**options):
    return WordStage(filters_for(**options), options.get("language"), bool(options.get("redact")))


def rewritten_whole(words, **options):
    return WholeRewriter(filters_for(**options), options.get("language")).rewrite(words)[0]


def filtered(text, **options):
    return join_words(rewritten_whole(timed(text), **options))
