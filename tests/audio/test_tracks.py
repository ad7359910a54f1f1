"""Which of several audio tracks is heard."""

import numpy as np
import pytest

from support.recordings import plain, with_tracks
from support.tones import BeepBackend, beeps
from tachy import AudioError
from tachy.audio import ContainerDecoder, Excerpt
from tachy.audio.tracks import TrackChoice, TrackInfo
from tachy_engines.errors import OptionError

ALPHA, CHARLIE, ECHO = (beeps(word, 0.3) for word in ("Alpha", "charlie", "Echo"))
TRACKS = (ALPHA, "ger"), (CHARLIE, "eng", "default"), (ECHO, "fra")
FILM = with_tracks(*TRACKS)
LISTED = "The file has 3 audio tracks: 0 (de), 1 (en), 2 (fr)."


@pytest.fixture(scope="module")
def recognizer():
    with BeepBackend().recognizer() as recognizer:
        yield recognizer


@pytest.mark.parametrize(
    "film", [FILM, with_tracks(*TRACKS, container="mp4", codec="aac")], ids=["mkv", "mp4"]
)
@pytest.mark.parametrize(
    ("options", "text", "warned"),
    [
        ({}, "charlie", True),
        ({"language": "auto"}, "charlie", True),
        ({"language": "ja"}, "charlie", True),
        ({"language": "not a code"}, "charlie", True),
        ({"language": "de"}, "Alpha", False),
        ({"language": "fr-CA"}, "Echo", False),
        ({"track": 0}, "Alpha", False),
        ({"track": np.int64(2), "language": "en"}, "Echo", False),
    ],
)
def test_the_number_chooses_or_else_the_language_or_else_the_flag(recognizer, film, options, text, warned):
    transcript = recognizer.transcribe(film, **options)
    assert transcript.text == text
    assert any(f"{LISTED} Track 1 was used." in warning for warning in transcript.warnings) == warned


def test_tracks_of_an_ogg_file(recognizer):
    ogg = with_tracks(*TRACKS, container="ogg", codec="libopus")
    assert [recognizer.transcribe(ogg, track=number).text for number in (0, 2)] == ["Alpha", "Echo"]


def test_an_excerpt_seeks_in_the_chosen_track(recognizer, tmp_path):
    (path := tmp_path / "film.mkv").write_bytes(
        with_tracks((beeps(5, "Alpha", 1), "ger", "default"), (beeps("golf", 4.68, "Echo", 1), "fra"))
    )
    assert recognizer.transcribe(Excerpt(path, 4.0), track=1).text == "Echo"


def test_a_commentary_or_a_track_that_cannot_be_decoded_is_passed_over():
    tracks = [
        TrackInfo("eng", default=True, decodable=False),
        TrackInfo("eng", commentary=True),
        TrackInfo("und"),
        TrackInfo("eng"),
    ]
    warnings = []
    assert [TrackChoice(None, code).among(tracks, warnings.append) for code in (None, "en")] == [2, 3]
    assert len(warnings) == 2


def test_a_track_that_is_not_there_is_an_error_that_lists_the_rest(recognizer):
    with pytest.raises(AudioError) as refusal:
        recognizer.transcribe(FILM, track=3)
    assert str(refusal.value) == f"There is no audio track 3. {LISTED}"
    for single in (ALPHA, plain(ALPHA), with_tracks(TRACKS[0])):
        assert recognizer.transcribe(single, track=0).text == "Alpha"
        with pytest.raises(AudioError, match=r"no audio track 1\. The audio has only track 0"):
            recognizer.transcribe(single, track=1)


@pytest.mark.parametrize("track", [-1, "1", 1.0, True])
def test_a_track_is_a_whole_number(recognizer, track):
    with pytest.raises(OptionError, match="counting audio tracks from 0"):
        recognizer.transcribe(FILM, track=track)


@pytest.mark.parametrize(("choice", "samples"), [(TrackChoice(), CHARLIE), (TrackChoice(None, "fr"), ECHO)])
def test_a_live_container_chooses_alike(choice, samples):
    decoder = ContainerDecoder(choice)
    np.testing.assert_allclose(np.concatenate([decoder.feed(FILM), decoder.finish()]), samples, atol=1e-3)
