"""Text through the word filters, with no model."""

from tachy.filters.replacement import checked_replacements
from tachy.filters.selection import FilterSelection
from tachy.filters.stage import WordStage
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


def stage_for(numbers=None, replace=(), redact=None, language=None):
    selection = FilterSelection(numbers, checked_replacements(replace), redact, language, ())
    return WordStage(selection.around([]), language, bool(redact))


def filtered(text, **options):
    return join_words(stage_for(**options).rewrite_whole(timed(text)))
