"""The word filters on OpenAI's routes, which have no fields of their own for them."""

from typing import Any

from tachy.api.fields import Fields
from tachy.filters.replacement import parse_replacements


def filter_options(fields: Fields) -> dict[str, Any]:
    """Keywords for `RequestOptions`, from fields that read as the command line's options do."""
    return {
        "numbers": fields.choice("numbers", ("digits",)),
        "replace": parse_replacements(fields.all("replace")),
        "redact": fields.choice("redact", ("numbers",)),
    }
