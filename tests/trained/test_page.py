"""A real conversation on the page."""

import pytest

pytest.importorskip("playwright")

from playwright.sync_api import expect

from support.browser import choose, chromium, downloaded, visit
from support.recordings import plain
from tachy.audio import SAMPLE_RATE, read_audio


def test_a_consultation_is_read_turn_by_turn_in_its_language(server, shared):
    opening = read_audio(shared / "speech/interviews/RES0198.mp3")[: 26 * SAMPLE_RATE]
    with chromium() as browser, visit(browser, server) as page:
        expect(page.get_by_label("Language")).to_contain_text("Ukrainian")
        choose(page, "consultation.wav", plain(opening))
        expect(page.get_by_role("status")).to_contain_text("English · 2 speakers", timeout=600_000)
        doctor, patient, doctor_again = downloaded(page, "Text")[1].decode().split("\n\n")
    assert doctor.startswith("Speaker 1: What brings you")
    assert patient.startswith("Speaker 2: ") and "stuffy nose" in patient
    assert doctor_again.startswith("Speaker 1: ") and "how long have you had this" in doctor_again
