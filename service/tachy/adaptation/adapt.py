"""The steps of `tachy adapt`: encode once, score, train, check, save, score again."""

import logging
import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tachy.adaptation.clips import Lesson, choose_set_aside, encode_lessons, read_lessons
from tachy.adaptation.stopping import deferring_a_stop
from tachy.batch.manifest import common_language
from tachy.text.detokenize import Alphabet, Speller
from tachy.text.languages import ModelLanguages
from tachy.text.transcript import join_words
from tachy.text.wer import choose_normalizer, count_errors
from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.checkpoint import Checkpoint, Weights
from tachy_engines.checkpoints.description import DESCRIPTION
from tachy_engines.checkpoints.folder import save_folder
from tachy_engines.encoder import open_encoder
from tachy_engines.errors import ModelError, OptionError
from tachy_engines.lattice.head import Floats, Head
from tachy_engines.options import EngineOptions
from tachy_engines.progress import progress
from tachy_engines.speakers import carry_head
from tachy_engines.training.batches import Example, make_example
from tachy_engines.training.trainer import Recipe, Trainer, training_on

log = logging.getLogger("tachy")

BATCH_CLIPS = 16
PASSES = 20
LEAST_STEPS, MOST_STEPS = 100, 5000
LEARNING_RATE = 1e-3
STRENGTH = 0.5
"""Going half way back from a bold training forgets far less than a gentle training does."""
CHECKED_CLIPS = 50
MOST_WER_RISE = 0.05
"""On clips that it was trained on, where a sound training only gains."""
STOPPED_FOLDER = "stopped"
_SKIPS_SHOWN = 20


class Outcome(NamedTuple):
    output: str
    clips: int
    set_aside: int
    skipped: int
    steps: int
    wer_before: float
    wer_after: float
    stopped: bool


def adapt_model(
    checkpoint: Checkpoint,
    manifest: Path,
    output: Path,
    device: str,
    options: EngineOptions,
    *,
    steps: int | None = None,
    learning_rate: float | None = None,
    strength: float | None = None,
    language: str | None = None,
) -> Outcome:
    """`device` is named by `resolve_devices`."""
    skipped: list[int] = []

    def skip(line: int, problem: str) -> None:
        skipped.append(line)
        if len(skipped) <= _SKIPS_SHOWN:
            log.warning("%s, line %d is left out: %s", manifest, line, problem)

    for warning in ModelLanguages(checkpoint).choose(language).warnings:
        log.warning("%s", warning)
    lessons = read_lessons(manifest, checkpoint, language, skip)
    choose_set_aside(lessons)  # Refuses too few clips before the engine is built.
    if not any(character.isalnum() for lesson in lessons for character in lesson.text):
        raise OptionError(f'No usable line of {manifest} has any words. Put each transcript in its "text".')
    language = language or common_language(lesson.entry for lesson in lessons)
    with training_on(device, options.threads), ExitStack() as stack:
        encoded: list[tuple[Lesson, Example]] = []
        with (
            open_encoder(checkpoint, device, options) as encoder,
            progress("Encoding", len(lessons)) as reach,
        ):
            for lesson, features in encode_lessons(lessons, encoder, skip, reach):
                if not np.isfinite(features).all():
                    raise ModelError("The encoder gave NaN or infinity. Use --precision fp32.")
                encoded.append((lesson, make_example(features, lesson.labels, device)))
        if len(skipped) > _SKIPS_SHOWN:
            log.warning("%s more lines are left out.", f"{len(skipped) - _SKIPS_SHOWN:,}")
        aside = choose_set_aside([lesson for lesson, _ in encoded])
        learnt = [pair for index, pair in enumerate(encoded) if index not in aside]
        examples = [example for _, example in learnt]
        tests = _tests([encoded[index] for index in aside])
        checks = _tests(learnt[:: math.ceil(len(learnt) / CHECKED_CLIPS)])

        before = word_error_rate(checkpoint, tests, options, language)
        log.info("WER on the %d clip(s) set aside, before: %.1f%%.", len(tests), 100 * before)
        recipe = adaptation_recipe(len(examples), steps, learning_rate)
        signals = stack.enter_context(deferring_a_stop())
        trained, taken = train(checkpoint, examples, recipe, device, lambda: signals)
        if stopped := taken < recipe.steps:
            log.warning("Stopped at step %d of %d. Saving what has been learnt.", taken, recipe.steps)
            if (output / DESCRIPTION).exists():  # It may be the better model.
                output /= STOPPED_FOLDER
        adapted = with_weights(checkpoint, _blend(checkpoint.weights, trained, strength or STRENGTH))
        _refuse_broken(
            *(word_error_rate(model, checks, options, language) for model in (checkpoint, adapted))
        )
        save_folder(adapted, output)
        carry_head(checkpoint, output)
        after = word_error_rate(adapted, tests, options, language)
    log.info("WER on the %d clip(s) set aside, after: %.1f%%.", len(tests), 100 * after)
    if after > before:
        log.warning("The adapted model is worse on them. Add clips, or lower --strength or --learning-rate.")
    return Outcome(str(output), len(examples), len(tests), len(skipped), taken, before, after, stopped)


def _tests(encoded: Sequence[tuple[Lesson, Example]]) -> list[tuple[str, Floats]]:
    return [(lesson.text, example.features.cpu().float().numpy()) for lesson, example in encoded]


def _refuse_broken(before: float, after: float) -> None:
    """Past 100%, one model is as useless as another."""
    if min(after, 1) > before + MOST_WER_RISE:
        raise OptionError(
            f"Training broke the model, so nothing was written: its WER on clips that it was trained on rose "
            f"from {before:.1%} to {after:.1%}. Use a lower --learning-rate."
        )


def adaptation_recipe(clips: int, steps: int | None = None, learning_rate: float | None = None) -> Recipe:
    steps = steps or min(max(PASSES * clips // BATCH_CLIPS, LEAST_STEPS), MOST_STEPS)
    return Recipe(steps, learning_rate or LEARNING_RATE, BATCH_CLIPS)


def train(
    checkpoint: Checkpoint,
    examples: Sequence[Example],
    recipe: Recipe,
    device: str,
    should_stop: Callable[[], object],
) -> tuple[Weights, int]:
    """Also the steps that were taken."""
    trainer = Trainer(checkpoint.config, checkpoint.weights, recipe, device)
    with progress("Training", recipe.steps) as reach:
        trained = trainer.run(examples, lambda step, loss: reach(step, note=f"loss {loss:.3f}"), should_stop)
    return trained, trainer.steps_taken


def _blend(original: Weights, trained: Weights, strength: float) -> Weights:
    return {name: strength * weight + (1 - strength) * original[name] for name, weight in trained.items()}


def with_weights(checkpoint: Checkpoint, trained: Weights) -> Checkpoint:
    weights = ChainMap(dict(trained), checkpoint.weights)  # type: ignore[arg-type]
    return assemble(checkpoint.name, checkpoint.config, weights, checkpoint.vocabulary, base=checkpoint.base)


def word_error_rate(
    checkpoint: Checkpoint,
    tests: Sequence[tuple[str, Floats]],
    options: EngineOptions,
    language: str | None = None,
) -> float:
    """Of greedy decoding, on (text, the frozen encoder's output) pairs, scored as `tachy eval` does."""
    head, references = Head(checkpoint, options), [text for text, _ in tests]
    decoded = head.decode([head.project(features) for _, features in tests])
    alphabet = Alphabet(checkpoint.vocabulary, checkpoint.config.encoder.frame_samples)
    hypotheses = [join_words(Speller(alphabet).spell_all(tokens)) for tokens in decoded]
    return count_errors(zip(references, hypotheses, strict=True), choose_normalizer(references, language)).wer
