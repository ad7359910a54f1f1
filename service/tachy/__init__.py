"""Audio in, words out.

with tachy.load() as recognizer:
    print(recognizer.transcribe("talk.mp3").text)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tachy.audio import AudioError, AudioLimits, AudioTooLong, Excerpt
    from tachy.live.results import LiveResult
    from tachy.live.stream import Stream, TooManyStreams
    from tachy.recognizer import Recognizer, load
    from tachy.text.subtitles import to_srt, to_vtt
    from tachy.text.transcript import Segment, Transcript, Word
    from tachy_engines.errors import DeviceError, ModelError, OptionError, TachyError

__all__ = [
    "AudioError",
    "AudioLimits",
    "AudioTooLong",
    "DeviceError",
    "Excerpt",
    "LiveResult",
    "ModelError",
    "OptionError",
    "Recognizer",
    "Segment",
    "Stream",
    "TachyError",
    "TooManyStreams",
    "Transcript",
    "Word",
    "load",
    "to_srt",
    "to_vtt",
]

# Imported on first use, lightest first, so that `tachy --help` loads neither NumPy nor a decoder.
_MODULES = (
    "tachy_engines.errors",
    "tachy.text.transcript",
    "tachy.text.subtitles",
    "tachy.live.results",
    "tachy.audio",
    "tachy.recognizer",
)

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in __all__:
            for module in map(import_module, _MODULES):
                if hasattr(module, name):
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'tachy' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
