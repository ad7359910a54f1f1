"""What only the GPU back end promises."""

import time
from dataclasses import replace

import numpy as np
import pytest

from support.tiny_models import LONGEST, OPTIONS, babble, opened, relative_error, tiny_model, with_weights
from tachy.audio import read_audio, sample_clip_path
from tachy_engines.backend import Clip
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.encoder import open_encoder
from tachy_engines.errors import DeviceError, ModelError

pytestmark = pytest.mark.gpu

HOLD = """
extern "C" __global__ void hold(volatile int* released) {
    for (long long start = clock64(); !*released && clock64() - start < 20000000000LL;) {}
}
"""


def scaled(model, factors):
    return with_weights(model, {name: model.weights[name] * factor for name, factor in factors.items()})


def test_queuing_neither_waits_for_the_device_nor_allocates(monkeypatch):
    """With the upload stream held up, any wait or blocking copy would sit there until the hold timed out."""
    import pycuda.driver as pycuda
    from cuda.bindings import driver

    from tachy_engines.cuda.nvrtc import compile_kernels

    random = np.random.default_rng(1)
    model = tiny_model("tdt")
    batches = [
        [Clip(babble(random, length)) for length in lengths]
        for lengths in ([9000] * 5, [LONGEST], [1, 30_000])
    ]
    with opened(model, "cpu") as reference:
        expected = [[tokens.ids.tolist() for tokens in reference.step(batch).result()] for batch in batches]
    with opened(model, "cuda") as backend:
        module = pycuda.module_from_buffer(compile_kernels(HOLD, backend.gpu.architecture))
        hold = module.get_function("hold").prepare("P")
        released = pycuda.pagelocked_zeros(1, np.int32, mem_flags=pycuda.host_alloc_flags.DEVICEMAP)
        hold.prepared_async_call((1, 1), (1, 1, 1), backend.upload_stream, released.base.get_device_pointer())
        with monkeypatch.context() as patch:
            for allocator in ("mem_alloc", "pagelocked_zeros", "pagelocked_empty", "Event", "Stream"):
                patch.delattr(pycuda, allocator)
            steps = [backend.step(batch) for batch in batches]
        time.sleep(0.05)
        assert not any(step.encoded() or step.done() for step in steps)
        released[0] = 1
        assert [[tokens.ids.tolist() for tokens in step.result()] for step in steps] == expected
        del hold, module, released
        # What an engine allocates inside a captured graph would show only here.
        reserved = driver.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH
        assert int(driver.cuDeviceGetGraphMemAttribute(0, reserved)[1]) == 0


def test_fp16_survives_weights_that_drive_the_first_layers_far_past_its_range():
    model = tiny_model("rnnt")
    convolutions = [f"encoder.pre_encode.conv.{index}.weight" for index in (0, 2, 3, 5, 6)]
    model = scaled(model, dict.fromkeys([*convolutions, "encoder.pre_encode.out.weight"], 12))
    clip = Clip(np.clip(babble(np.random.default_rng(2), LONGEST) * 10, -1, 1))
    (expected,) = CpuEncoder(model, OPTIONS).encode([clip])
    with opened(model, "cuda", precision="fp16", batch_seconds=1) as backend:
        step = backend.step([clip])
        step.result()
        assert relative_error(backend.read_encoded(step, len(expected)), expected) < 0.01


def test_fp16_keeps_the_starter_close_to_fp32():
    model, clip = load_checkpoint("starter"), Clip(read_audio(sample_clip_path())[:LONGEST])
    (expected,) = CpuEncoder(model, OPTIONS).encode([clip])
    with opened(model, "cuda", precision="fp16", batch_seconds=1) as backend:
        step = backend.step([clip])
        step.result()
        assert relative_error(backend.read_encoded(step, len(expected)), expected) < 0.02


def test_a_build_that_overflows_fails_and_names_the_precision_to_use():
    layer = "encoder.layers.1.feed_forward1"
    model = scaled(tiny_model("rnnt"), {f"{layer}.linear1.weight": 3000, f"{layer}.linear2.weight": 3000})
    for _ in range(2):  # Cached plans do not get past the check either.
        with (
            pytest.raises(ModelError, match=r"disagree with its fp32 graphs.*--precision fp32"),
            opened(model, "cuda", precision="fp16", batch_seconds=1),
        ):
            pass


def test_a_memory_budget_that_cannot_be_met_is_refused():
    with pytest.raises(DeviceError, match="--memory-gb"), opened(tiny_model("tdt"), "cuda", memory_gb=0.1):
        pass


@pytest.mark.parametrize(
    ("kind", "precision", "tolerance"), [("wav2vec2", "fp32", 1e-4), ("tdt", "fp16", 0.01)]
)
def test_the_frozen_encoder_equals_the_cpus(kind, precision, tolerance):
    model, random, options = tiny_model(kind), np.random.default_rng(3), replace(OPTIONS, precision=precision)
    clips = [Clip(babble(random, length)) for length in random.integers(500, LONGEST, 20)]
    with open_encoder(model, "cpu", OPTIONS) as cpu, open_encoder(model, "cuda", options) as gpu:
        for actual, expected in zip(gpu.encode(clips), cpu.encode(clips), strict=True):
            assert relative_error(actual, expected) < tolerance


def test_a_live_engine_that_is_wrong_fails_the_check_of_new_plans(monkeypatch, tmp_path):
    from tachy_engines.cuda import plans

    model, graph = tiny_model("cache-aware"), plans.live_encoder_graph
    wrong = scaled(model, {"joint.enc.weight": -1})
    monkeypatch.setenv("TACHY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(plans, "live_encoder_graph", lambda _, *rest: graph(wrong, *rest))
    with pytest.raises(ModelError, match="live encoder's output is off"), opened(model, "cuda"):
        pass
