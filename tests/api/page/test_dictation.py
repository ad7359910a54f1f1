"""Speaking to the page. Chromium's fake microphone plays a file."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import button, chromium, downloaded, seconds_played_from, text_of, visit
from support.recordings import plain
from support.tones import SENTENCE, beeps
from tachy.audio import read_audio


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("page") / "microphone.wav"
    microphone.write_bytes(plain(beeps(0.5, *[SENTENCE] * 100, rate=48_000), 48_000))
    with chromium(microphone) as browser:
        yield browser


def speak(page):
    button(page, "Speak").click()
    expect(button(page, "Stop")).to_be_visible()
    expect(page.locator("#transcript")).to_contain_text("Alpha")


def asks_before_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_each_dictation_is_kept_and_the_focus_stays_on_the_button(page):
    record = page.locator("#record")
    record.focus()
    for number in (1, 2):
        page.keyboard.press("Enter")
        expect(page.locator("#title")).to_have_text(f"Recording {number}")
        expect(page.locator("#transcript")).to_contain_text("Alpha")
        page.keyboard.press("Enter")
        expect(record).to_have_text("Speak")
        expect(record).to_be_focused()

    with page.expect_event("dialog") as question:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.evaluate("setTimeout(() => location.reload())")
    assert question.value.type == "beforeunload"
    for number in (1, 2):
        assert asks_before_leaving(page)
        page.get_by_role("button", name=f"Recording {number}").click()
        expect(page.get_by_role("status")).to_contain_text("Click one to hear it")
        assert seconds_played_from(page, page.locator(".word").first.click) < 2
        name, audio = downloaded(page, "Audio")
        assert name == f"Recording {number}.wav"
        assert abs(read_audio(audio)).max() > 0.1
    assert not asks_before_leaving(page)


def test_a_lost_server_leaves_the_grey_words_and_the_recording(page, proxy, server, gate):
    speak(page)
    expect(page.locator("#interim")).to_be_visible()
    gate.shut()
    on_screen = text_of(page).split()
    proxy.cut()
    expect(page.locator("#notes")).to_contain_text(
        re.compile("connection to the server was lost.*audio is kept")
    )
    expect(button(page, "Play")).to_be_visible()
    expect(page.locator(".unsure").first).to_be_visible()
    assert len(text_of(page).split()) >= len(on_screen)
    assert b"Alpha" in downloaded(page, "SRT")[1]

    gate.open()
    proxy.lead_to(server)
    expect(page.get_by_role("alert")).to_be_hidden()
    button(page, "Transcribe again").click()
    expect(page.get_by_role("status")).to_have_text(re.compile(r"^0:\d\d · \d+ words?"))
    assert "Alpha" in text_of(page)


def test_stop_on_a_busy_server_says_finishing_and_offers_a_way_out(page, gate):
    speak(page)
    gate.shut()
    button(page, "Stop").click()
    expect(page.get_by_role("status")).to_have_text("Finishing…")
    button(page, "Stop waiting").click()
    expect(button(page, "Speak")).to_be_enabled()
    expect(page.get_by_role("status")).to_contain_text("Click one to hear it")
    assert "Alpha" in text_of(page)


def test_a_microphone_that_is_not_allowed_says_how_to_allow_it(browser, server):
    with visit(browser, server, permissions=()) as page:
        button(page, "Speak").click()
        expect(page.get_by_role("alert")).to_contain_text("Allow it in the site's settings")
