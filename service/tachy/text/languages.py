"""The languages that a model has, and what becomes of the one that a caller gives."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.folder import STARTER_BASE
from tachy_engines.errors import OptionError

DETECT = ("", "auto", "multi")
UNHEEDED = "`language` had no effect: this model cannot be told the language."

_BY_VOCABULARY = {
    # nvidia/parakeet-tdt-0.6b-v3, as its model card lists them
    "7c21c04ff6ff2f80": "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk",
}
"""No model file lists its languages. The pieces are the same in every format, and after `adapt`."""


class LanguageChoice(NamedTuple):
    prompt: int
    language: str | None
    """The model's name for it. None if it is left to be detected, or if the model is not known to have it."""
    warnings: tuple[str, ...] = ()


class ModelLanguages:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._prompts = checkpoint.config.prompts
        self.codes = () if self._prompts else _codes_of(checkpoint)
        """Of a model that takes no prompt and writes no tag. Empty if they are not known."""
        self.written = self.codes or tuple({base_code(name) for name in self._prompts}.difference(DETECT))
        """Those that it may write when it is not told one, of either kind of model."""

    def choose(self, language: str | None) -> LanguageChoice:
        """A model with prompts refuses a language that it lacks, and any other warns."""
        code = base_code(language)
        if self._prompts or code in DETECT:
            return LanguageChoice(*choose_prompt(self._prompts, language))
        if code in self.codes:
            return LanguageChoice(0, code)
        if self.codes:
            lack = f"The model does not know the language {language!r:.40}. It has {', '.join(self.codes)}."
            return LanguageChoice(0, None, (lack,))
        return LanguageChoice(0, None, () if code == "en" else (UNHEEDED,))  # Clients send English unasked.


def base_code(language: str | None) -> str:
    """`pt` for `pt-BR` or `PT_br`."""
    code = (language or "").strip().replace("_", "-").casefold().partition("-")[0]
    return "en" if code == "english" else code


def choose_prompt(prompts: Mapping[str, int], language: str | None) -> tuple[int, str | None]:
    """The prompt's index, and the model's name for the language unless it is left to detect it.

    A model without prompts needs no telling, so any language is accepted for it.
    """
    if not prompts:
        return 0, None
    wanted = (language or "").strip().replace("_", "-").casefold()
    if wanted in DETECT:
        return prompts.get("auto", 0), None
    base = base_code(language)
    names = {name.casefold(): name for name in prompts}
    regional = (name for folded, name in names.items() if folded.partition("-")[0] == base)
    name = names.get(wanted) or names.get(base) or next(regional, None)
    if name is None:
        known = ", ".join(sorted({name.partition("-")[0] for name in prompts if "-" in name}))
        raise OptionError(
            f"The model does not know the language {language!r:.40}. Use auto or one of {known}."
        )
    return prompts[name], name


def _codes_of(checkpoint: Checkpoint) -> tuple[str, ...]:
    if checkpoint.base == STARTER_BASE:
        return ("en",)
    digest = hashlib.sha256("\n".join(checkpoint.vocabulary.pieces).encode()).hexdigest()[:16]
    return tuple(_BY_VOCABULARY.get(digest, "").split())
