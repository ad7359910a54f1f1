"""Published shapes at their true size, against what NeMo computed from the same seeded weights.

TACHY_TEST_SEEDED may name a folder of models that scripts/make-seeded-model wrote with seed 0, each
under its shape's name, with any biases in the joint. The GPU test then takes those, and their plans.
"""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from support.greedy_check import could_be_greedy
from support.oracles import ROOT, Oracle, oracle_names, relative_error
from support.reference_text import decode
from tachy_engines.backend import Tokens
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.devices import open_backend
from tachy_engines.encoder import open_encoder
from tachy_engines.options import EngineOptions

SHAPES = [Path(name).name for name in oracle_names("full-size")]
FP16_ERROR = 0.02
"""Of the norm of the encoder's output."""
FP16_SLACK = 0.1
"""In logits, whose deviation is about 2."""


@pytest.fixture
def scratch(tmp_path):
    """Emptied at once, as pytest would keep gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def make_seeded(shape, path, kind):
    script = ROOT / "scripts" / "make-seeded-model"
    arguments = Oracle(f"full-size/{shape}").expected["arguments"]
    subprocess.run([sys.executable, script, shape, path, "--format", kind, *arguments], check=True)
    return path


@pytest.mark.opt_in
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", SHAPES)
def test_both_formats_agree_with_nemo_on_the_cpu(shape, scratch, monkeypatch):
    monkeypatch.setenv("TACHY_CACHE_DIR", str(scratch / "cache"))
    oracle, options = Oracle(f"full-size/{shape}"), EngineOptions(max_clip_seconds=6)
    checkpoint, other = (
        load_checkpoint(make_seeded(shape, scratch / k, k)) for k in ("nemo", "transformers")
    )
    assert (other.config, other.fingerprint) == (checkpoint.config, checkpoint.fingerprint)
    clip, expected = oracle.clips(checkpoint)["sample"], oracle.results["sample"]
    with open_encoder(other, "cpu", options) as encoder:
        error = relative_error(encoder.encode([clip])[0], oracle.arrays["sample.encoded"])
    print(f"{shape}: relative error {error:.1e}, {len(expected['ids'])} tokens")
    assert error < 1e-4
    with closing(open_backend(checkpoint, "cpu", options)) as backend:
        (tokens,) = backend.step([clip]).result()
    assert (tokens.ids.tolist(), tokens.frames.tolist()) == (expected["ids"], expected["frames"])
    assert decode(checkpoint.vocabulary, tokens.ids) == expected["text"]
    assert could_be_greedy(checkpoint, oracle.arrays["sample.encoded"], tokens, slack=1e-3)


@pytest.mark.gpu
@pytest.mark.opt_in
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shape", SHAPES)
def test_fp16_agrees_with_nemo_on_the_gpu(shape, scratch):
    ready = os.environ.get("TACHY_TEST_SEEDED")
    checkpoint = load_checkpoint(
        Path(ready) / shape if ready else make_seeded(shape, scratch / shape, "tachy")
    )
    oracle = Oracle(f"full-size/{shape}")
    encoded, weights = oracle.arrays["sample.encoded"], checkpoint.weights
    expected = encoded @ weights["joint.enc.weight"].T + weights["joint.enc.bias"]
    with closing(open_backend(checkpoint, "cuda:0", EngineOptions(precision="fp16"))) as backend:
        step = backend.step([oracle.clips(checkpoint)["sample"]])
        (tokens,) = step.result()
        error = np.linalg.norm(backend.read_encoded(step, len(expected)) - expected) / np.linalg.norm(
            expected
        )
    slacks = [0.001, 0.003, 0.01, 0.03, FP16_SLACK, 0.3, 1]
    needed = next((s for s in slacks if could_be_greedy(checkpoint, encoded, tokens, s)), np.inf)
    print(f"{shape}: encoder off by {error:.1e}; {len(tokens.ids)} tokens, within {needed} of the best logit")
    assert error < FP16_ERROR and needed <= FP16_SLACK


@pytest.mark.parametrize("name", ["nemo/parakeet-tdt-0.6b-v3", "nemo/parakeet-rnnt-0.6b"])
def test_the_check_for_fp16_tells_right_from_wrong(name):
    oracle = Oracle(name)
    checkpoint, encoded, result = (
        load_checkpoint(oracle.path),
        oracle.arrays["sample.encoded"],
        oracle.results["sample"],
    )
    ids, frames = np.array(result["ids"]), np.array(result["frames"])
    right = Tokens(ids, frames, np.array(result.get("spans", np.ones_like(ids))), np.zeros(len(ids)))
    assert could_be_greedy(checkpoint, encoded, right, slack=1e-4)
    halved = Tokens(*(column[: len(ids) // 2] for column in right))
    for wrong in (right._replace(ids=np.roll(ids, 1)), right._replace(frames=frames + 1), halved):
        assert not could_be_greedy(checkpoint, encoded, wrong, FP16_SLACK)
