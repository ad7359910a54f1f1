"""A stream's levels depend on its audio alone."""

import numpy as np

from support.tones import RATE, hush, speak
from tachy.live.levels import Levels


def test_answers_do_not_depend_on_the_messages_or_on_earlier_questions():
    audio = np.concatenate([speak(3).samples, hush(1), speak(2, seed=1).samples, hush(0.5)])
    end = len(audio) / RATE
    for forgotten in (0, 2.51):
        whole = Levels()
        whole.add(audio)
        whole.forget(forgotten)
        expected = whole.sounding(0, end)
        assert len(expected) == int(end * 50) - int(forgotten * 50) and 0 < expected.mean() < 1
        for seed in range(20):
            random, levels, fed = np.random.default_rng(seed), Levels(), 0
            for message in np.split(audio, np.sort(random.integers(0, len(audio), 30))):
                levels.add(message)
                fed += len(message) / RATE
                levels.forget(min(forgotten, random.uniform(0, fed)))
                if random.random() < 0.3:
                    levels.pause_before(fed)
            levels.forget(forgotten)
            assert np.array_equal(levels.sounding(0, end), expected)
