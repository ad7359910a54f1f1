"""The system's Chromium, headless and kept off the network, and a visit to the page in it."""

import base64
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from support.proxy import HOST_NAME

PATIENCE_MS = 90_000
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {HOST_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}


@contextmanager
def chromium(microphone=None):
    """`microphone` is a WAV file, which plays once each time that the microphone is opened."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    fake = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}%noloop"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS + (fake if microphone else []))
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, server, permissions=("microphone", "clipboard-read", "clipboard-write"), **device):
    """Fails if a script breaks, the page's own policy blocks something, or another host is asked."""
    # Without a GPU, an animation is drawn by the processor.
    context = browser.new_context(
        ignore_https_errors=True, permissions=permissions, reduced_motion="reduce", **device
    )
    context.set_default_timeout(PATIENCE_MS)
    try:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.goto(server.url)
        yield page
    finally:
        context.close()
    assert not errors
    assert all(url.startswith((server.url, "blob:", "data:")) for url in requests)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, name, data, field="#file"):
    page.locator(field).set_input_files(
        {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    )


def transcribe(page, name, data):
    choose(page, name, data)
    expect(page.locator("#title")).to_have_text(name)
    expect(page.get_by_role("status")).to_contain_text("Click one to hear it")


def drop(page, files):
    script = """files => {
        const dataTransfer = new DataTransfer();
        for (const [name, encoded] of files) {
            const bytes = Uint8Array.from(atob(encoded), char => char.charCodeAt(0));
            dataTransfer.items.add(new File([bytes], name));
        }
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.evaluate(script, [[name, base64.b64encode(data).decode()] for name, data in files.items()])


def downloaded(page, label):
    with page.expect_download() as download:
        button(page, label).click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def text_of(page):
    return " ".join(page.locator("#transcript p").all_inner_texts())


def seconds_played_from(page, action):
    """Where the player starts when `action` is done."""
    page.evaluate("""() => {
        const player = document.getElementById("player");
        const play = player.play.bind(player);
        window.started = new Promise(done => player.play = () => {
            const from = player.currentTime;
            return play().then(() => done(from));
        });
    }""")
    action()
    return page.evaluate("started")
