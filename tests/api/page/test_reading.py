"""Reading and playing a transcript: by pointer, by keyboard and on a phone."""

import numpy as np
import pytest
import soxr
from playwright.sync_api import expect
from scipy.signal import correlate

from support.browser import PHONE, button, choose, downloaded, seconds_played_from, transcribe, visit
from support.recordings import compressed, plain
from support.tones import RATE, SENTENCE, beeps, said_by
from tachy.audio import read_audio

LEAD_SECONDS = 0.15
LONG = plain(beeps(*[SENTENCE, 2.72] * 75))
TURN = " ".join([SENTENCE] * 4)
CONVERSATION = plain(np.concatenate([said_by(speaker, beeps(TURN, 0.96)) for speaker in (0, 1, 0, 1)]))

# Resolves to the first sound that leaves the player, at 16 kHz.
TAP = """async count => {
    const source = `registerProcessor("tap", class extends AudioWorkletProcessor {
        process([[block]]) { if (block) this.port.postMessage(block); return true; }
    });`;
    const context = new AudioContext({sampleRate: 16000});
    await context.audioWorklet.addModule(URL.createObjectURL(new Blob([source], {type: "text/javascript"})));
    const tap = new AudioWorkletNode(context, "tap");
    context.createMediaElementSource(document.getElementById("player")).connect(tap).connect(context.destination);
    const samples = [];
    window.sound = new Promise(done => tap.port.onmessage = ({data}) => {
        if (data.some(sample => sample)) samples.push(...data);
        if (samples.length >= count) done(samples.slice(0, count));
    });
}"""


def word(page, text):
    return page.locator(".word", has_text=text)


def variable_rate_mp3(samples):
    settings = {"bitrate_mode": "VARIABLE", "compression_level": 0.3}
    return plain(samples, container="MP3", subtype="MPEG_LAYER_III", **settings)


def bare_aac(samples):
    return compressed(samples, RATE, "adts", "aac")


@pytest.mark.parametrize(("encode", "seconds"), [(variable_rate_mp3, 280), (bare_aac, 42)])
def test_a_late_word_plays_from_that_word_whatever_the_bit_rate(browser, server, encode, seconds):
    """Noise shows where the sound comes from. As it comes and goes, so does the bit rate."""
    samples = beeps(seconds, "golf", 1.0)
    loud = np.arange(len(samples)) // (RATE * 7) % 3 == (seconds - 1) // 7 % 3
    # AAC would make up its own noise for any above 4 kHz.
    noise = np.random.default_rng(1).normal(0, 0.03, len(samples) // 2).astype(np.float32)
    samples += soxr.resample(noise, RATE // 2, RATE) * loud
    file = encode(samples)
    with visit(browser, server, bypass_csp=True) as page:
        transcribe(page, "long", file)
        page.evaluate(TAP, RATE // 10)
        word(page, "golf").click()
        sound = np.float32(page.evaluate("sound"))
    around_the_word = read_audio(file)[(seconds - 10) * RATE :]
    early = 10 - correlate(np.sign(around_the_word), np.sign(sound), "valid").argmax() / RATE
    assert 0 < early < LEAD_SECONDS + 0.1


def test_a_long_transcript_opens_at_its_start_and_follows_the_playing_word(page):
    transcribe(page, "long.wav", LONG)
    expect(page.locator(".word").first).to_be_in_viewport()
    expect(page.locator(".word").last).not_to_be_in_viewport()
    page.get_by_label("Position").fill("72")
    expect(page.locator(".word").nth(72)).to_have_class("word playing")
    expect(page.locator(".playing")).to_be_in_viewport()

    below = page.locator(".word").nth(92)
    page.set_viewport_size({"width": 900, "height": 280})
    page.get_by_label("Position").fill("76")
    expect(below).not_to_be_in_viewport()
    page.get_by_label("Speed").select_option("2")
    button(page, "Play").click()
    page.wait_for_function("() => player.currentTime > 93")
    expect(page.locator(".playing")).to_be_in_viewport()

    page.locator("#sheet").evaluate("sheet => sheet.scrollTop = 0")
    expect(page.locator(".playing")).not_to_be_in_viewport()
    button(page, "Back to the playing word").click()
    expect(page.locator(".playing")).to_be_in_viewport()
    button(page, "Pause").click()
    expect(button(page, "Play")).to_be_in_viewport(ratio=1)


def test_words_are_reached_and_played_with_the_keyboard_alone(used_page, talk):
    page = used_page
    transcribe(page, "keys.wav", talk)
    button(page, "Remove").focus()
    for key, text in [("Tab", "Alpha"), ("ArrowRight", "bravo"), ("End", "café"), ("ArrowLeft", "hotel")]:
        page.keyboard.press(key)
        expect(word(page, text)).to_be_focused()
    start = seconds_played_from(page, lambda: page.keyboard.press("Enter"))
    assert start == pytest.approx(3.2 - LEAD_SECONDS, abs=0.01)
    page.keyboard.press("Tab")
    expect(page.locator("#play")).to_be_focused()


def test_the_hovered_word_does_not_look_like_the_playing_one(used_page, talk):
    page = used_page
    transcribe(page, "talk.wav", talk)
    page.get_by_label("Position").fill("0.3")
    expect(page.locator(".playing")).to_have_text("bravo,")
    word(page, "delta").hover()
    expect(word(page, "delta")).to_have_css("text-decoration-line", "underline")
    expect(word(page, "delta")).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    expect(page.locator(".playing")).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_a_format_that_the_browser_cannot_play_invites_no_click(used_page):
    page = used_page
    choose(page, "talk.wv", compressed(beeps(SENTENCE), RATE, "wv", "wavpack"))
    expect(page.locator("#notes")).to_contain_text("cannot play")
    expect(page.get_by_role("status")).to_have_text("0:01 · 4 words")
    expect(word(page, "Alpha")).not_to_have_css("cursor", "pointer")
    expect(button(page, "Play")).to_be_hidden()


def rename(page, old, new):
    button(page, f"Rename {old}").click()
    page.get_by_label("Name", exact=True).fill(new)
    page.keyboard.press("Enter")


def test_speakers_get_paragraphs_colours_and_names_that_the_downloads_follow(page, proxy):
    transcribe(page, "call.wav", CONVERSATION)
    labels = page.locator(".margin .speaker")
    expect(labels).to_have_text(["Speaker 1", "Speaker 2"] * 2)
    expect(page.locator("time")).to_have_text(["0:00", "0:06", "0:12", "0:18"])
    colours = labels.evaluate_all("labels => labels.map(label => getComputedStyle(label).color)")
    assert colours[0] == colours[2] != colours[1]

    rename(page, "Speaker 2", "<i>Bo & co")
    expect(labels).to_have_text(["Speaker 1", "<i>Bo & co"] * 2)
    expect(button(page, "Rename <i>Bo & co")).to_be_focused()
    assert (
        downloaded(page, "Text")[1].decode()
        == "\n\n".join([f"Speaker 1: {TURN}", f"<i>Bo & co: {TURN}"] * 2) + "\n"
    )
    page.reload()
    for _ in ("by the server", "by the browser"):
        assert b"<v &lt;i&gt;Bo &amp; co>Alpha" in downloaded(page, "VTT")[1]
        assert "[\u2039i\u203aBo & co] Alpha" in downloaded(page, "SRT")[1].decode()
        proxy.cut()

    rename(page, "Speaker 1", "<i>Bo & co")
    expect(page.get_by_role("group", name="Rename a speaker").get_by_role("button")).to_have_count(1)


def test_the_options_reach_the_server(page, server, monkeypatch):
    asked, submit = [], server.service.recognizer.submit

    def noting(audio, options, **rest):
        asked.append(options)
        return submit(audio, options=options, **rest)

    monkeypatch.setattr(server.service.recognizer, "submit", noting)
    page.get_by_label("Speakers").select_option("No labels")
    expect(page.get_by_label("Language")).to_be_hidden()
    transcribe(page, "call.wav", CONVERSATION)
    expect(page.locator(".speaker")).to_have_count(0)
    page.get_by_label("Speakers").select_option("2")
    page.get_by_label("Write numbers in figures").check()
    page.get_by_label("Redact long numbers").check()
    button(page, "Transcribe again").click()
    expect(page.get_by_role("status")).to_contain_text("2 speakers")
    assert [(one.speakers, one.numbers, one.redact) for one in asked] == [
        (None, None, None),
        (2, "digits", "numbers"),
    ]


def test_on_a_phone_nothing_overflows_and_a_finger_fits_every_control(browser, server, talk):
    sizes = """() => [...document.querySelectorAll("button, select, summary, input")]
        .filter(control => control.checkVisibility() && getComputedStyle(control).pointerEvents !== "none")
        .map(control => control.type === "checkbox" ? control.parentElement : control)
        .map(control => [control.outerHTML, Math.min(control.offsetWidth, control.offsetHeight)])"""
    with visit(browser, server, **PHONE) as page:
        transcribe(page, "talk.wav", talk)
        transcribe(page, f"{'long' * 40}.wav", CONVERSATION)
        page.get_by_text("Options").tap()
        controls = dict(page.evaluate(sizes))
        assert len(controls) > 15
        assert {control: size for control, size in controls.items() if size < 44} == {}
        for part in ("html", "aside", "#sheet", "#dock"):
            assert page.locator(part).evaluate("part => part.scrollWidth") <= PHONE["viewport"]["width"]
        expect(button(page, "Play")).to_be_in_viewport(ratio=1)
