"""Files on the page: what they give, and that no failure takes a transcript away."""

import re
import threading

import pytest
from playwright.sync_api import expect

from support.browser import button, choose, downloaded, drop, text_of, transcribe, visit
from support.recordings import plain
from support.servers import running, wait_until
from support.tones import SENTENCE, BeepBackend, beeps

TEXT = f"{SENTENCE} <b>hotel</b> café"
KEY = "k(e)y/="
MINUTE = plain(beeps(*[SENTENCE, 0.72] * 30))


def rows(page):
    return page.locator("#list button")


def test_dropped_files_are_all_transcribed_and_stay_within_reach(page, server, talk):
    expect(page.locator("#server")).to_have_text("beeps")
    page.get_by_label("Phrases to listen for").fill("kilo, \u6771\u4eac")
    drop(page, {"<i>talk.wav": talk, "text.mp3": b"text", "b.wav": plain(beeps("Echo golf"))})
    expect(rows(page)).to_contain_text(["6 words", "Not transcribed", "2 words"])
    expect(page.locator("#title")).to_have_text("<i>talk.wav")
    assert text_of(page) == TEXT
    assert server.backend.rows[-1].phrases is not None
    expect(page.locator("#notes")).to_contain_text("cannot spell")
    for label in ("SRT", "VTT"):
        name, subtitles = downloaded(page, label)
        assert name.endswith(f"talk.{label.lower()}")
        assert subtitles == server.post(talk, response_format=label.lower()).content
    assert downloaded(page, "Text")[1].decode().split() == TEXT.split()

    rows(page).last.click()
    expect(page.locator("#transcript p")).to_have_text("Echo golf")
    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "Echo golf"
    page.once("dialog", lambda question: question.accept())
    button(page, "Remove").click()
    expect(rows(page)).to_have_count(2)


def test_a_refused_file_and_a_silent_one_say_why_and_erase_nothing(used_page, server, talk):
    page = used_page
    transcribe(page, "talk.wav", talk)
    choose(page, "<b>a.mp3", b"text")
    cause = server.post(b"text").json()["error"]["message"]
    expect(page.get_by_role("alert")).to_have_text(f"<b>a.mp3: {cause}")
    assert text_of(page) == TEXT
    choose(page, "silent.wav", plain(beeps(2.0)))
    expect(page.locator("#notes")).to_contain_text("No speech was heard in this file")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_with_the_server_down_downloads_work_and_files_wait_for_it(page, proxy, server, talk):
    transcribe(page, "talk.wav", talk)
    proxy.cut()
    choose(page, "b.wav", plain(beeps("Echo golf")))
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    assert text_of(page) == TEXT
    for label in ("SRT", "VTT"):
        assert downloaded(page, label)[1] == server.post(talk, response_format=label.lower()).content
    expect(page.locator("#notes")).to_contain_text("plainer line breaks")

    proxy.lead_to(server)
    expect(rows(page)).to_contain_text(["6 words", "2 words"])
    expect(page.get_by_role("alert")).to_be_hidden()
    downloaded(page, "SRT")
    expect(page.locator("#notes")).to_be_empty()


def test_progress_shows_the_upload_and_what_is_heard_and_cancel_ends_the_work(page, server, gate):
    def limit_upload(bytes_per_second):
        limits = {"offline": False, "latency": 0, "downloadThroughput": -1}
        network.send("Network.emulateNetworkConditions", limits | {"uploadThroughput": bytes_per_second})

    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    limit_upload(50_000)
    gate.let_through(3)
    choose(page, "minute.wav", MINUTE)
    expect(page.locator("#doing")).to_have_text(re.compile(r"Uploading: [1-9]\d?%"))
    limit_upload(-1)
    expect(page.locator("#doing")).to_have_text(re.compile(r"Transcribing: heard 0:\d\d of 1:00"))
    assert 0 < page.get_by_role("progressbar").evaluate("bar => bar.value") < 1
    button(page, "Cancel").click()
    expect(page.get_by_role("status")).to_contain_text("Stopped after")
    assert text_of(page).startswith(SENTENCE)
    wait_until(lambda: not server.service.requests.used, 60)


def test_a_server_lost_during_a_file_is_named_and_the_file_can_go_again(page, proxy, server, gate):
    gate.let_through(3)
    choose(page, "minute.wav", MINUTE)
    expect(page.locator("#transcript")).to_contain_text(SENTENCE)
    proxy.cut()
    expect(page.locator("#notes")).to_contain_text(re.compile("server went away.*press Transcribe again"))
    assert text_of(page).startswith(SENTENCE)
    gate.open()
    proxy.lead_to(server)
    button(page, "Transcribe again").click()
    expect(rows(page)).to_contain_text(["Stopped after", "120 words"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_wrong_key_is_named_at_once_and_a_file_waits_for_the_right_one(browser, talk):
    with running(api_key=KEY, max_requests=1) as server, visit(browser, server) as page:
        key, verdict = page.get_by_label("API key"), page.locator("#key-verdict")
        choose(page, "talk.wav", talk)
        for wrong in ("wrong", "\u201ccurly\u201d", "a\x01b"):
            key.fill("")
            expect(verdict).to_have_text("This server needs its API key.")
            key.fill(wrong)
            expect(verdict).to_have_text("That key is wrong.")
        with server.service.request_slot():
            key.fill(KEY)
            expect(verdict).to_have_text("The key is right.")
            expect(page.locator("#notes")).to_contain_text("The server is busy")
        expect(page.get_by_role("status")).to_contain_text("6 words")
        expect(page.get_by_label("Speakers")).to_be_hidden()


def test_a_file_waits_for_a_server_that_is_still_loading(browser, talk):
    loaded = threading.Event()

    def load():
        loaded.wait(300)
        return BeepBackend().recognizer()

    with running(load, wait=False) as server, visit(browser, server) as page:
        choose(page, "talk.wav", talk)
        expect(page.get_by_role("alert")).to_contain_text("loading its model")
        expect(page.locator("#doing")).to_have_text("Waiting for the server")
        loaded.set()
        expect(page.get_by_role("status")).to_contain_text("6 words")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_reload_keeps_the_words_and_takes_the_file_back(page, talk):
    transcribe(page, "talk.wav", talk)
    page.reload()
    expect(page.get_by_role("status")).to_have_text("0:06 · 6 words")
    assert text_of(page) == TEXT
    with page.expect_file_chooser():
        button(page, "Open its audio").click()
    choose(page, "talk.wav", talk, "#attached")
    expect(button(page, "Play")).to_be_visible()


def test_with_no_microphone_it_says_so(used_page):
    page = used_page
    button(page, "Speak").click()
    expect(page.get_by_role("alert")).to_contain_text("No microphone was found")


def test_a_page_of_another_origin_cannot_use_the_server(browser, server):
    attempt = """async url => {
        const reply = await fetch(`${url}/v1/listen`, {method: "POST", body: "x"}).catch(() => null);
        const socket = new WebSocket(`${url.replace("http", "ws")}/v1/realtime`);
        const event = await new Promise(done => socket.onopen = socket.onerror = done);
        return [reply?.status ?? 0, event.type];
    }"""
    page = browser.new_page()
    page.goto(f"{server.url}/health")
    with running() as closed, running(allow_origin=[server.url]) as allowing:
        assert page.evaluate(attempt, closed.url) == [0, "error"]
        assert closed.metric("tachy_requests_total", status="403") == 2
        assert page.evaluate(attempt, allowing.url) == [400, "open"]
        page.close()


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/subtitles", b"", 400),
        ("/subtitles", b"{}", 400),
        ("/subtitles", b'{"format": "srt", "words": [{"word": " ", "start": 0, "end": 1}]}', 400),
        ("/language", b'{"text": 1}', 400),
        pytest.param("/language", b" " * 70_000, 413, id="long-text"),
    ],
)
def test_the_pages_own_routes_refuse_bad_bodies(server, path, body, status):
    assert server.http.post(path, content=body).status_code == status
