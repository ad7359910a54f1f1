"""Files, bytes, arrays and live streams -> finite float32 samples at 16 kHz."""

from tachy.audio.conform import SAMPLE_RATE
from tachy.audio.errors import AudioError, AudioLimits, AudioTooLong
from tachy.audio.live_container import ContainerDecoder
from tachy.audio.pcm import LiveDecoder, PcmDecoder
from tachy.audio.reader import AudioReader, AudioSource, Excerpt, open_audio, read_audio
from tachy.audio.sample import SAMPLE_CLIP_TEXT, sample_clip_path

__all__ = [
    "SAMPLE_CLIP_TEXT",
    "SAMPLE_RATE",
    "AudioError",
    "AudioLimits",
    "AudioReader",
    "AudioSource",
    "AudioTooLong",
    "ContainerDecoder",
    "Excerpt",
    "LiveDecoder",
    "PcmDecoder",
    "open_audio",
    "read_audio",
    "sample_clip_path",
]
