"""Real speech on the page, from `tachy serve` with a key and the starter model, behind an HTTPS proxy."""

import numpy as np
import pytest
import soxr
from kaldialign import edit_distance
from playwright.sync_api import expect

from support.browser import button, chromium, downloaded, text_of, transcribe, visit
from support.proxy import HOST_NAME, proxy_to, self_signed
from support.recordings import plain
from support.servers import process
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest

KEY = "k(e)y/=s3cret"


@pytest.fixture(scope="module")
def clip(shared):
    return next(iter(read_manifest(shared / "speech/sample/manifest.jsonl")))


@pytest.fixture(scope="module")
def browser(clip, tmp_path_factory):
    microphone = tmp_path_factory.mktemp("page") / "microphone.wav"
    padded = np.pad(read_audio(clip.source), (SAMPLE_RATE, 60 * SAMPLE_RATE))
    microphone.write_bytes(plain(soxr.resample(padded, SAMPLE_RATE, 48_000), 48_000))
    with chromium(microphone) as browser:
        yield browser


def unlock(page):
    page.get_by_label("API key").fill(KEY)
    expect(page.locator("#server")).to_have_text("starter")


def test_a_file_and_a_dictation_that_outlast_the_server(browser, clip, tmp_path):
    def check(text):
        """The model may miss one word."""
        assert edit_distance(clip.text.split(), text.split())["total"] <= 1, text

    arguments = ("-m", "tachy.cli", "serve", "--model", "starter", "--device", "cpu", "--port", "0")
    with process(tmp_path / "log", *arguments, TACHY_API_KEY=KEY) as server:
        with proxy_to(server, HOST_NAME) as proxy, visit(browser, proxy, permissions=()) as page:
            unlock(page)
            button(page, "Speak").click()
            expect(page.get_by_role("alert")).to_contain_text("only to pages on localhost or HTTPS")
            transcribe(page, "a.flac", plain(read_audio(clip.source), container="FLAC"))
            check(text_of(page))
            button(page, "Copy").click()
            page.get_by_label("Phrases to listen for").press("ControlOrMeta+V")
            expect(page.get_by_label("Phrases to listen for")).to_have_value(text_of(page))

        with proxy_to(server, HOST_NAME, self_signed(tmp_path)) as proxy, visit(browser, proxy) as page:
            unlock(page)
            button(page, "Speak").click()
            expect(page.locator("#transcript")).to_contain_text(clip.text.split()[-1])
            button(page, "Stop").click()
            expect(page.get_by_role("status")).to_contain_text("English")
            check(text_of(page))
            (handshake,) = [
                head for head in bytes(proxy.sent).split(b"\r\n\r\n") if b"GET /v1/listen" in head
            ]
            assert b"Sec-WebSocket-Protocol: bearer, " in handshake
            assert b"s3cret" not in handshake

            button(page, "Speak").click()
            expect(page.locator("#title")).to_have_text("Recording 2")
            expect(page.locator("#transcript p")).to_be_visible()
            server.process.kill()
            expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
            assert text_of(page)
            assert len(read_audio(downloaded(page, "Audio")[1])) > SAMPLE_RATE
