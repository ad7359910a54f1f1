"""The word filters on what the default model really writes."""

import re

from tachy import Excerpt


def test_a_time_and_a_price_come_in_figures(recognizer, shared):
    text = recognizer.transcribe(shared / "cases/live_price.flac", numbers="digits").text
    assert " at 7:30 " in text and text.endswith(" $499.99.")


def test_a_card_number_is_hidden(recognizer, shared):
    text = recognizer.transcribe(Excerpt(shared / "cases/podcast.flac", 114.8, 9.4), redact="numbers").text
    assert re.search(r"card number is (\[REDACTED\][,.]? )+[Ss]o please", text), text
