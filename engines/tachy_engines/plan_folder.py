"""The `plans` folder that `tachy build` adds to a model folder, and the limits that it was built with."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from tachy_engines.errors import ModelError, OptionError
from tachy_engines.options import DEFAULT_CLIP_SECONDS, EngineOptions

PLANS = "plans"
DESCRIPTION = "build.json"
VERSION = 1
BUILT_IN = ("precision", "max_clip_seconds", "batch_seconds", "memory_gb", "chunk_ms")


def describe_build(model_folder: Path, options: EngineOptions, facts: dict[str, object]) -> None:
    chosen = {name: value for name, value in asdict(options).items() if name in BUILT_IN}
    chosen["max_clip_seconds"] = options.max_clip_seconds or DEFAULT_CLIP_SECONDS
    path = model_folder / PLANS / DESCRIPTION
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps({"version": VERSION, "options": chosen, **facts}, indent=1) + "\n", "utf-8")
    partial.replace(path)


def with_built_options(model_folder: Path | None, options: EngineOptions) -> EngineOptions:
    """Options that were not given become those of the folder's build, so that its plans fit."""
    if model_folder is None or not (path := model_folder / PLANS / DESCRIPTION).is_file():
        return options
    try:
        description = json.loads(path.read_bytes())
        if description["version"] > VERSION:
            raise ModelError(f"{path} has format version {description['version']}. Upgrade tachy.")
        unset = [name for name in BUILT_IN if getattr(options, name) is None]
        return replace(options, **{name: description["options"][name] for name in unset})
    except (OSError, OptionError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is damaged ({error!r}). Delete it, or run `tachy build` again.") from error
