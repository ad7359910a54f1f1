"""The `speakers` field, which both protocols take: neither has one of its own for a count."""

from tachy.api.fields import Fields
from tachy.api.refusals import invalid, unsupported
from tachy.pipeline.request import NO_SPEAKER_HEAD, Speakers, parse_speakers
from tachy_engines.errors import OptionError


def speakers_field(fields: Fields, labels_speakers: bool) -> Speakers | None:
    try:
        speakers = parse_speakers(fields.text("speakers"))
    except OptionError as error:
        raise invalid("speakers", str(error)) from None
    if speakers and not labels_speakers:
        raise unsupported("speakers", NO_SPEAKER_HEAD)
    return speakers
