"""The page, in headless Chromium. Its fake microphone plays a file."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support.browser import chromium, drop_file
from support.recordings import plain
from support.servers import running
from support.tones import SENTENCE, beeps

TEXT = f"{SENTENCE} <b>hotel</b> café"
KEY = "k(e)y/="


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("page") / "microphone.wav"
    microphone.write_bytes(plain(beeps(0.5, SENTENCE, 30.0, rate=48_000), 48_000))
    with chromium(microphone) as browser:
        yield browser


@pytest.fixture(scope="module")
def recording():
    return plain(beeps(SENTENCE, 1.92, "<b>hotel</b> café", 3.0))


@contextmanager
def page_of(browser, server):
    """Fails if a script breaks or anything is asked of another host."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(server.url)
    yield page
    page.close()
    assert not errors
    assert all(url.startswith((server.url, "blob:", "data:")) for url in requests)


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value.suggested_filename, download.value.path().read_text()


def seconds_played_from(page, word):
    page.locator(".word", has_text=word).click()
    expect(page.locator("#player")).to_have_js_property("paused", False)
    for _ in range(200):
        if start := page.locator("#player").evaluate(
            "player => player.played.length && player.played.start(0)"
        ):
            return start
        page.wait_for_timeout(25)
    pytest.fail("nothing was played")


def test_a_dropped_file_gives_words_to_play_and_subtitles(browser, server, recording):
    with page_of(browser, server) as page:
        expect(page.locator("#server")).to_have_text("beeps")
        page.get_by_label("Phrases to listen for").fill("kilo, lima")
        drop_file(page, "<i>talk.wav", recording)
        expect(page.get_by_role("status")).to_contain_text("<i>talk.wav: 6 words")
        expect(page.locator("#transcript")).to_have_text(TEXT)
        assert server.backend.rows[-1].phrases is not None
        assert seconds_played_from(page, "hotel") == pytest.approx(3.1, abs=0.15)
        expect(page.locator(".playing")).to_have_text("café")
        for label in ("srt", "vtt"):
            name, text = downloaded(page, label)
            assert name.endswith(f"talk.{label}")
            assert text == server.post(recording, response_format=label).text
        assert downloaded(page, "Text")[1] == f"{TEXT}\n"


def test_a_bad_file_shows_the_cause_and_the_next_one_works(browser, server, recording):
    with page_of(browser, server) as page:
        page.locator("#file").set_input_files({"name": "a.mp3", "mimeType": "audio/mpeg", "buffer": b"text"})
        expect(page.get_by_role("alert")).to_have_text(server.post(b"text").json()["error"]["message"])
        page.locator("#file").set_input_files({"name": "a.wav", "mimeType": "audio/wav", "buffer": recording})
        expect(page.locator("#transcript")).to_have_text(TEXT)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_the_microphone_gives_words_while_it_runs_on_a_server_with_a_key(browser):
    with running(api_key=KEY) as server, page_of(browser, server) as page:
        page.get_by_role("button", name="Speak").click()
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill(KEY)
        page.get_by_label("Phrases to listen for").fill("\u6771\u4eac")
        page.get_by_role("button", name="Speak").click()
        expect(page.locator("#words")).to_contain_text("delta.", timeout=20_000)
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_role("status")).to_contain_text("Click one to hear it")
        expect(page.locator("#transcript")).to_have_text(SENTENCE)
        expect(page.get_by_role("alert")).to_contain_text("cannot spell")
        assert 0.5 < seconds_played_from(page, "delta") < 2.5
        assert SENTENCE in downloaded(page, "SRT")[1]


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
    "body", [b"", b"{}", b'{"format": "srt", "words": [{"word": " ", "start": 0, "end": 1}]}']
)
def test_bad_words_for_subtitles_are_a_400(server, body):
    assert server.http.post("/subtitles", content=body).status_code == 400
