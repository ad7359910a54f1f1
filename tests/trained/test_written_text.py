"""The default model's own vocabulary: spaces, figures, Greek, and its languages."""

import random
from dataclasses import replace

import numpy as np
import pytest

from seeding.weights import seeded_checkpoint
from support.reference_text import decode
from support.tiny_models import CONFIGS
from tachy.alignment.aligner import LOW_CONFIDENCE, Alignment
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.text.detokenize import Alphabet, Speller
from tachy.text.languages import ModelLanguages
from tachy.text.tokenize import Labeller
from tachy_engines.backend import Tokens
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.folder import read_folder, save_folder
from tachy_engines.encoder import open_encoder
from tachy_engines.lattice.head import Head
from tachy_engines.options import EngineOptions

FORMS = (
    "{}",
    "{}",
    "{}.",
    "{},",
    "¿{}?",
    "¡{}!",
    "-{}",
    "'{}'",
    "${}",
    "{}€",
    "{}%",
    "{}:{}",
    "{}-{}",
    "{}{}",
    "-",
)
WORDS = [
    "the",
    "sold",
    "st",
    "Cómo",
    "estás",
    "Straße",
    "żółć",
    "l'eau",
    "шесть",
    "Київ",
    "ώρα",
    "I",
    "0",
    "5",
    "21",
    "300",
    "2025",
    "3.5",
]


@pytest.fixture(scope="module")
def checkpoint(default_model):
    return load_checkpoint(default_model)


def test_encoding_then_decoding_gives_the_text_back(checkpoint):
    vocabulary, generator = checkpoint.vocabulary, random.Random(0)
    labeller, alphabet = Labeller(vocabulary), Alphabet(vocabulary, 1280)
    forms = (*FORMS, "πως", "ματιές.")
    for _ in range(500):
        words = [form.format(*generator.choices(WORDS, k=2)) for form in generator.choices(forms, k=8)]
        ids = np.array(labeller.tokens(" ".join(words)))
        assert decode(vocabulary, ids) == " ".join(words)
        speller = Speller(alphabet)
        spelt = speller.spell(Tokens(ids, np.arange(len(ids)), np.ones_like(ids), np.zeros(len(ids))))
        assert [word.word for word in spelt + speller.open_word()] == words


def test_labels_hold_no_mark_that_the_model_cannot_write(checkpoint):
    assert Labeller(checkpoint.vocabulary).spelling('a <b> "c_d" (e); f|g') == "a b c d e f g"


def test_romanian_typed_with_cedillas_is_labelled_in_the_models_letters(checkpoint):
    assert Labeller(checkpoint.vocabulary).spelling("Şi o situaţie") == "Și o situație"


def test_a_spanish_question_and_a_greek_final_sigma(recognizer, shared):
    names = "glue_es_18632324.flac", "unk_el_20437113.flac"
    spanish, greek = recognizer.transcribe_many(shared / "cases" / name for name in names)
    assert "¿ya" in [word.word for word in spanish.words]
    assert " πως τον " in greek.text
    assert (spanish.language, greek.language) == ("es", "el")


def test_the_language_over_http(server, shared):
    audio = (shared / "speech/multilingual/common_voice_de_18415389.mp3").read_bytes()
    body = server.post(audio, response_format="verbose_json", language="ja").json()
    assert body["language"] == "de" and "It has bg, cs, da, de, el, en, " in body["warnings"][0]
    body = server.http.post("/v1/listen?detect_language=true", content=audio).json()
    assert body["results"]["channels"][0]["detected_language"] == "de"


def test_a_folder_with_the_models_vocabulary_keeps_its_languages(checkpoint, tmp_path):
    config = replace(CONFIGS["tdt"], head=replace(CONFIGS["tdt"].head, blank=checkpoint.config.head.blank))
    save_folder(replace(seeded_checkpoint(config, seed=0), vocabulary=checkpoint.vocabulary), tmp_path)
    codes = ModelLanguages(checkpoint).codes
    assert len(codes) == 25 and ModelLanguages(read_folder(tmp_path, "copy")).codes == codes


def test_numbers_are_aligned_in_figures_and_in_words(checkpoint, shared):
    podcast, options = read_audio(shared / "cases/podcast.flac"), EngineOptions()
    with open_encoder(checkpoint, "cpu", options) as encoder:
        head = Head(checkpoint, options)

        def aligned(start, end, text):
            samples = podcast[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
            return {word.word: word for word in Alignment(checkpoint, text).run(samples, encoder, head).words}

        # The model hears these in words. Aligned in words, they have these times.
        words = aligned(20.6, 28.4, "I flew in from St. Louis at 7:30 a.m. and the ticket cost $499.99.")
        for figures, times in (("7:30", (2.0, 2.64)), ("$499.99.", (4.16, 7.6))):
            assert words[figures].confidence >= LOW_CONFIDENCE
            assert words[figures][1:3] == pytest.approx(times, abs=0.2)
        # It hears both of these in figures, and the second is 25.
        words = aligned(77.6, 82.2, "In nineteen ninety eight the company had 46 employees")
        assert words["nineteen"].confidence > 0.5 and words["46"].confidence < LOW_CONFIDENCE
