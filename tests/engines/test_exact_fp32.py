"""TensorRT-RTX settles on TF32 or not once in a process, so each case has a process of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = """
import sys
from dataclasses import replace
import numpy as np
from support.tiny_models import LONGEST, OPTIONS, babble, relative_error, tiny_model
from tachy_engines.backend import Clip
from tachy_engines.encoder import open_encoder

model, clips = tiny_model("tdt"), [Clip(babble(np.random.default_rng(3), LONGEST))]
for precision in sys.argv[1:]:
    with open_encoder(model, "cuda", replace(OPTIONS, precision=precision)) as gpu:
        (actual,) = gpu.encode(clips)
with open_encoder(model, "cpu", OPTIONS) as cpu:
    (expected,) = cpu.encode(clips)
print(relative_error(actual, expected))
"""


def last_model(cache, *precisions, **variables):
    """Whether it is exact, and whether a warning says that it is not."""
    environment = {name: value for name, value in os.environ.items() if name != "NVIDIA_TF32_OVERRIDE"}
    environment |= {"TACHY_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM, *precisions], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return float(run.stdout) < 1e-4, "to TF32" in run.stderr


def test_fp32_after_fp16_is_exact_or_says_so_and_leaves_nothing_rounded_for_the_next_process(tmp_path):
    exact, warned = last_model(tmp_path, "fp16", "fp32")
    assert exact != warned
    assert last_model(tmp_path, "fp32") == (True, False)


def test_loading_fp32_first_keeps_it_exact(tmp_path):
    assert last_model(tmp_path, "fp32", "fp16", "fp32") == (True, False)


def test_the_variable_keeps_fp32_exact(tmp_path):
    assert last_model(tmp_path, "fp16", "fp32", NVIDIA_TF32_OVERRIDE="0") == (True, False)
