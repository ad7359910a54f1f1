import numpy as np

from support.speaker_heads import with_head
from support.tiny_models import babble, opened, tiny_model
from tachy_engines.backend import Clip, VoicedTokens


def test_only_the_clips_that_ask_get_vectors_and_those_are_their_own(tmp_path):
    model = with_head(tiny_model("tdt"), tmp_path)
    first, second, third = (babble(np.random.default_rng(size), size) for size in (16_000, 18_000, 30_000))
    with opened(model, "cpu") as backend:
        rows = backend.step([Clip(first, voices=True), Clip(second), Clip(third, voices=True)]).result()
        (alone,) = backend.step([Clip(first, voices=True)]).result()
        (plain,) = backend.step([Clip(first)]).result()
    assert [isinstance(row, VoicedTokens) for row in rows] == [True, False, True]
    assert (rows[2].voices.shape, rows[2].voices.dtype) == ((model.config.encoder.frames(30_000), 16), "f2")
    np.testing.assert_allclose(rows[0].voices, alone.voices, atol=2e-3)
    assert alone.ids.tolist() == plain.ids.tolist()
