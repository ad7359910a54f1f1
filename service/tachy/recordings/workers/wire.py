"""What passes between a worker and its owner, beside the clips.

The owner sends a `Setup`, and an empty frame says that the worker is ready. Then each `Order` gets one
`Answer`, even if it is withdrawn.
"""

from operator import attrgetter
from typing import Any, NamedTuple, cast

from tachy.text.transcript import Transcript
from tachy.text.word import with_speakers


class Setup(NamedTuple):
    worker_id: int
    clips: int
    """This and the next two are descriptors."""
    counters: int
    shared: int
    options: bytes
    """Those of the first request, pickled, so that what they need is imported before any recording waits."""


class Order(NamedTuple):
    number: int
    recording: bytes | None
    """Its source and options, pickled apart so that their failure is its own. None withdraws the order."""


class PackedTranscript(NamedTuple):
    """Words are in columns, as pickle would call Python code for each."""

    fields: dict[str, Any]
    """As they stand, so that a language that is yet to be detected stays so."""
    columns: list[tuple[Any, ...]]
    speakers: list[int | None]
    channels: list["PackedTranscript"]


class Answer(NamedTuple):
    number: int
    outcome: PackedTranscript | str
    """Or why there is none."""


def pack_transcript(transcript: Transcript) -> PackedTranscript:
    words = transcript.words
    return PackedTranscript(
        {name: value for name, value in vars(transcript).items() if name not in ("words", "channels")},
        list(zip(*words, strict=True)),
        list(map(attrgetter("speaker"), words)),
        list(map(pack_transcript, transcript.channels)),
    )


def unpack_transcript(packed: PackedTranscript) -> Transcript:
    transcript = object.__new__(Transcript)
    vars(transcript).update(
        packed.fields,
        words=with_speakers(cast(Any, zip(*packed.columns, strict=True)), packed.speakers),
        channels=tuple(map(unpack_transcript, packed.channels)),
    )
    return transcript
