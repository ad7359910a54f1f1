"""A model's languages, the one that a caller gives, and the one that a text is in."""

import copy
import dataclasses
import pickle
import subprocess
import sys

import pytest

from support.oracles import NEMO_FILE
from tachy import Transcript
from tachy.text.language_detection import detect_language
from tachy.text.languages import UNHEEDED, ModelLanguages, choose_prompt
from tachy.text.transcript import detecting_language, detects_language
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.folder import STARTER_BASE
from tachy_engines.errors import OptionError

CANDIDATES = ("de", "en", "es", "ru")
GERMAN = "Der Zug nach Hamburg fährt heute eine Stunde später ab."
ENGLISH = "The train to Hamburg leaves an hour late today."
PROMPTS = {"en-US": 0, "en": 0, "en-GB": 1, "ja-JP": 10, "auto": 101}


@pytest.mark.parametrize(
    ("language", "choice"),
    [
        (None, (101, None)),
        ("multi", (101, None)),
        ("EN_gb", (1, "en-GB")),
        ("en-AU", (0, "en")),
        ("ja", (10, "ja-JP")),
    ],
)
def test_a_language_finds_its_prompt(language, choice):
    assert choose_prompt(PROMPTS, language) == choice


def test_an_unknown_language_is_refused_only_by_a_model_with_prompts():
    with pytest.raises(OptionError, match="auto or one of en, ja"):
        choose_prompt(PROMPTS, "tlh")
    assert choose_prompt({}, "tlh") == (0, None)


def test_a_language_that_the_model_lacks_is_warned_with_those_it_has():
    english = ModelLanguages(dataclasses.replace(load_checkpoint(NEMO_FILE), base=STARTER_BASE))
    for given in ("en", " EN_gb", "English"):
        assert english.choose(given) == (0, "en", ())
    for given in (None, "", "auto", "Multi"):
        assert english.choose(given) == (0, None, ())
    assert english.choose("ja") == (0, None, ("The model does not know the language 'ja'. It has en.",))


def test_a_model_of_unknown_languages_says_that_it_cannot_be_told_one():
    unknown = ModelLanguages(load_checkpoint(NEMO_FILE))
    assert unknown.codes == ()
    assert [unknown.choose(given) for given in ("de", "en")] == [(0, None, (UNHEEDED,)), (0, None, ())]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (GERMAN, "de"),
        (ENGLISH.upper(), "en"),
        ("¿A qué hora sale el tren?", "es"),
        ("Поезд отправляется через час.", "ru"),
        (f"{ENGLISH} " * 30 + f"{GERMAN} " * 300, "de"),
        ("", None),
        ("Guten Morgen.", None),
        ("555 212 9876, 42", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_text_has_a_language_unless_it_is_too_short(text, language):
    assert detect_language(text, CANDIDATES) == language


def test_words_that_many_languages_share_name_none():
    assert detect_language("No, OK, no.", (*CANDIDATES, "fr", "it", "nl", "pl", "pt", "sv")) is None


def test_only_the_models_languages_are_reported():
    assert detect_language("De trein naar Hamburg vertrekt vandaag een uur later.", CANDIDATES) in (
        "de",
        None,
    )
    assert detect_language(GERMAN, ("en",)) == "en"


def test_a_transcript_that_detects_its_language_is_like_one_that_was_given_it():
    def detecting():
        return detecting_language(Transcript(GERMAN, [], 3.0), CANDIDATES)

    given = Transcript(GERMAN, [], 3.0, "de")
    assert detects_language(detecting()) and not detects_language(given)
    for view in (repr, dataclasses.asdict, dataclasses.replace, copy.copy):
        assert view(detecting()) == view(given)
    assert pickle.loads(pickle.dumps(detecting())) == given
    with pytest.raises(dataclasses.FrozenInstanceError):
        detecting().language = "en"
    assert Transcript(GERMAN, [], 3.0).language is None
    assert detecting_language(Transcript(GERMAN, [], 3.0, "es"), CANDIDATES).language == "es"


def test_each_channel_has_its_own_language():
    channels = tuple(Transcript(text, [], 3.0) for text in (GERMAN, ENGLISH, ""))
    call = detecting_language(Transcript(f"{GERMAN} {ENGLISH}", [], 3.0, channels=channels), CANDIDATES)
    assert [channel.language for channel in call.channels] == ["de", "en", None]


def test_nothing_is_loaded_until_the_language_is_read():
    program = (
        "import pickle, sys; from tachy.text.transcript import Transcript, detecting_language; "
        f"pickle.dumps(detecting_language(Transcript({ENGLISH!r}, [], 3.0), {CANDIDATES})); "
        "sys.exit('py3langid' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
