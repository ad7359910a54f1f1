"""The head that comes with tachy, on real voices."""

import numpy as np

from tachy.audio import sample_clip_path
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.speakers import head_for

CALL = "speech/calls/0002f70f7386445b"


def test_a_real_call_mixed_to_one_channel_has_its_two_speakers(recognizer, shared):
    rows = [line.split() for line in (shared / f"{CALL}.stm").read_text().splitlines()]
    words = recognizer.transcribe(shared / f"{CALL}.flac", speakers="auto").words
    right = []
    for word in words:
        sides = {row[1] for row in rows if float(row[3]) <= (word.start + word.end) / 2 <= float(row[4])}
        if len(sides) == 1:
            right.append(word.speaker == (sides == {"1"}))  # The agent, on channel 2, speaks first.
    assert {word.speaker for word in words} == {0, 1}
    assert len(right) > 50 and np.mean(right) >= 0.95


def test_one_speaker_stays_one(recognizer):
    assert {word.speaker for word in recognizer.transcribe(sample_clip_path(), speakers="auto").words} == {0}


def test_the_head_is_under_a_hundredth_of_the_encoder(default_model):
    checkpoint = load_checkpoint(default_model)
    config, weights = checkpoint.config.encoder, sum(w.size for w, _ in head_for(checkpoint).dense)
    assert 100 * weights < config.layers * 4 * config.width * config.feed_forward_width
