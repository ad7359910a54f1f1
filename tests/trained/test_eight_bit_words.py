"""The default model in int8. It is a load of its own, a quarter of the size of the shared one."""

import tachy
from tachy.audio import SAMPLE_CLIP_TEXT, sample_clip_path


def test_int8_writes_the_sample_clip_as_surely_as_the_full_model(recognizer, default_model):
    full = recognizer.transcribe(sample_clip_path())
    with tachy.load(default_model, "cpu", precision="int8") as light:
        rounded = light.transcribe(sample_clip_path(), speakers="auto")
    assert rounded.text == SAMPLE_CLIP_TEXT
    assert {word.speaker for word in rounded.words} == {0}
    changes = [abs(a.confidence - b.confidence) for a, b in zip(rounded.words, full.words, strict=True)]
    assert 0 < sum(changes) / len(changes) < 0.02
