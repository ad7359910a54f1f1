"""Speaker heads: small networks on an encoder's first layers, whose output tells voices apart."""

from tachy_engines.speakers.finding import HEAD_FILE, carry_head, head_for
from tachy_engines.speakers.head import SpeakerHead

__all__ = ["HEAD_FILE", "SpeakerHead", "carry_head", "head_for"]
