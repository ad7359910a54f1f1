"""A caller's language code to a model's prompt."""

from collections.abc import Mapping

from tachy_engines.errors import OptionError

DETECT = ("", "auto", "multi")


def choose_prompt(prompts: Mapping[str, int], language: str | None) -> tuple[int, str | None]:
    """The prompt's index, and the model's name for the language unless it is left to detect it.

    A model without prompts needs no telling, so any language is accepted for it.
    """
    if not prompts:
        return 0, None
    wanted = (language or "").strip().replace("_", "-").casefold()
    if wanted in DETECT:
        return prompts.get("auto", 0), None
    base = wanted.partition("-")[0]
    names = {name.casefold(): name for name in prompts}
    regional = (name for folded, name in names.items() if folded.partition("-")[0] == base)
    name = names.get(wanted) or names.get(base) or next(regional, None)
    if name is None:
        known = ", ".join(sorted({name.partition("-")[0] for name in prompts if "-" in name}))
        raise OptionError(
            f"The model does not know the language {language!r:.40}. Use auto or one of {known}."
        )
    return prompts[name], name
