"""A short clip that ships with the package, for a first run and for self-checks."""

from pathlib import Path

SAMPLE_CLIP_TEXT = (
    "The morning train was full again, so we walked along the river and talked about the weather."
)


def sample_clip_path() -> Path:
    return Path(__file__).with_name("sample.flac")
