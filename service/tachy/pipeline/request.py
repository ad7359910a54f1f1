"""What a caller asks of a recording or a stream. A new option is a field of `RequestOptions`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from numbers import Integral
from typing import Literal, cast

from tachy.audio import AudioLimits, AudioReader, AudioSource, open_audio
from tachy.audio.errors import NO_LIMITS
from tachy.audio.tracks import ANY_TRACK, TrackChoice
from tachy.boosting.booster import NO_BOOST, Booster, checked_phrases
from tachy.filters.replacement import Pairs, checked_replacements
from tachy.filters.respelling import RespellingFilter
from tachy.filters.selection import FilterSelection, Numbers, Redaction
from tachy.filters.stage import WordFilter, WordStage
from tachy.filters.whole_recording import WholeRewriter
from tachy.text.languages import DETECT, ModelLanguages, base_code
from tachy.text.word import MAX_SPEAKERS
from tachy_engines.errors import OptionError

Channels = Literal["mix", "separate"]
Speakers = Literal["auto"] | int

NO_SPEAKER_HEAD = "this model has no speaker head, so it cannot tell speakers apart"

RECORDINGS_ONLY = frozenset({"channels", "limits", "second_hearings", "track"})
"""The options that a stream does not take."""

_SPEAKER_MODULES = ("scipy.cluster.hierarchy", "scipy.optimize", "scipy.sparse", "tachy.speakers")
"""They take a second to import, which the finisher thread must not spend."""


@dataclass(frozen=True)
class RequestOptions:
    """The one value that Python, the command line, Ray and the protocols hand to a recognizer.

    Each field is also a keyword of `transcribe`, `transcribe_many`, `submit` and `stream`.
    What can be checked without a model is checked here.
    """

    boost: Sequence[str] = ()
    """Names and terms to favour."""
    language: str | None = None
    """A code such as `de` or `pt-BR`."""
    channels: Channels = "mix"
    limits: AudioLimits = NO_LIMITS
    track: int | None = None
    """Among a file's audio tracks, from 0. By default `language` chooses, or else the file does."""
    second_hearings: bool = True
    """Without them, the text is what the model writes in one pass over each piece."""
    numbers: Numbers | None = None
    """With `digits`, numbers are written in figures."""
    replace: Mapping[str, str] | Pairs = ()
    """Words and phrases, and what to write for each."""
    redact: Redaction | None = None
    """With `numbers`, every run of three or more digits is hidden."""
    speakers: Speakers | None = None
    """Label each word with its speaker: `auto`, or how many there are."""

    def __post_init__(self) -> None:
        if self.channels not in ("mix", "separate"):
            raise OptionError(f"channels is {self.channels!r:.40}. Use mix or separate.")
        track_choice(self.track, self.language)
        if self.numbers not in (None, "digits"):
            raise OptionError(f"numbers is {self.numbers!r:.40}. Use digits, or leave it out.")
        if self.redact not in (None, "numbers"):
            raise OptionError(f"redact is {self.redact!r:.40}. Only numbers can be redacted: use numbers.")
        object.__setattr__(self, "boost", checked_phrases(self.boost))
        if self.replace != ():
            object.__setattr__(self, "replace", checked_replacements(self.replace))
        if self.speakers is not None:
            object.__setattr__(self, "speakers", _checked_speakers(self.speakers))

    @property
    def slow_to_prepare(self) -> bool:
        """Phrases are compiled, and the first use of a filter or of speakers loads tables and libraries."""
        return bool(self.boost or self.numbers or self.replace or self.redact or self.speakers)

    def audio_opener(self) -> Callable[[AudioSource], AudioReader]:
        """It can be pickled, for a decoding process."""
        track = track_choice(self.track, self.language)
        return partial(open_audio, limits=self.limits, separate=self.channels == "separate", track=track)


def track_choice(track: int | None, language: str | None) -> TrackChoice:
    if track is None and language is None:
        return ANY_TRACK
    if track is not None and (isinstance(track, bool) or not isinstance(track, Integral) or track < 0):
        raise OptionError(f"track is {track!r:.40}. Use a whole number, counting audio tracks from 0.")
    code = base_code(language)
    return TrackChoice(track, None if code in DETECT else code)


def parse_speakers(text: str | None) -> Speakers | None:
    """From a flag or a field."""
    if not text:
        return None
    return _checked_speakers(int(text) if text.isdecimal() and len(text) < 10 else text.lower())


def _checked_speakers(speakers: object) -> Speakers:
    if isinstance(speakers, str) and speakers == "auto":
        return "auto"
    if (
        isinstance(speakers, bool)
        or not isinstance(speakers, Integral)
        or not 0 < int(speakers) <= MAX_SPEAKERS
    ):
        raise OptionError(f"speakers is {speakers!r:.40}. Use auto, or a number from 1 to {MAX_SPEAKERS}.")
    return int(speakers)


DEFAULT_OPTIONS = RequestOptions()
_NO_REWRITING = WholeRewriter((), None)


class PreparedRequest:
    """Options, and what one model makes of them. Many recordings may share it."""

    def __init__(self, languages: ModelLanguages, booster: Booster, options: RequestOptions) -> None:
        self.options = options
        self.prompt, self.language, self._language_warnings = languages.choose(options.language)
        """`language` is the model's name for the one that was asked for, if it is known to have it."""
        self.separate = options.channels == "separate"
        self.open_audio = options.audio_opener()
        self.compiled = False
        """Whether `compile` has set what follows."""
        self.phrases = NO_BOOST.graph
        self.filters: list[WordFilter] = []
        self.whole_rewriter = _NO_REWRITING
        """In place of a word stage, for a channel of one piece."""
        self.warnings: tuple[str, ...] = ()
        self._booster = booster
        self._selection = FilterSelection(
            options.numbers, cast(Pairs, options.replace), options.redact, options.language, languages.written
        )
        if not options.slow_to_prepare:
            self.compile()

    def compile(self) -> "PreparedRequest":
        """The slow part, which `submit` leaves to a reader thread: a new list takes tens of milliseconds."""
        if not self.compiled:
            boost = self._booster.compile(tuple(self.options.boost), base_code(self.language) or None)
            self.phrases = boost.graph
            self.warnings = self._language_warnings + boost.warnings + self._selection.warnings
            self.filters = self._selection.around(
                [RespellingFilter(boost.respeller)] if boost.respeller else []
            )
            if self.filters:
                self.whole_rewriter = WholeRewriter(self.filters, self._filters_language())
            if self.options.speakers:
                for module in _SPEAKER_MODULES:
                    import_module(module)
            self.compiled = True
        return self

    def word_stage(self) -> WordStage | None:
        """For one channel. None if there is no filter."""
        if not self.filters:
            return None
        return WordStage(self.filters, self._filters_language(), bool(self.options.redact))

    def _filters_language(self) -> str | None:
        asked = self.language or self.options.language
        return None if (asked or "").casefold() in DETECT else asked
