"""Decoding in groups of steps, which TACHY_PORTABLE=1 also gives to the whole suite."""

import logging
import time

import numpy as np
import pytest

from support.naive_greedy import assert_same, naive_greedy
from support.tiny_models import LONGEST, OPTIONS, babble, opened, tiny_model
from tachy_engines.backend import Clip
from tachy_engines.cpu.encoder import CpuEncoder

pytestmark = pytest.mark.gpu


def assert_hears_as_the_naive_loop(backend, model):
    """With every buffer set under way, and only the last one asked whether it is done."""
    random, encoder = np.random.default_rng(1), CpuEncoder(model, OPTIONS)
    batches = [[Clip(babble(random, samples)) for _ in range(rows)] for rows, samples in backend.shapes]
    batches = [batches[0], batches[-1], [Clip(babble(random, LONGEST))]]
    steps = [backend.step(batch) for batch in batches]
    deadline = time.monotonic() + 60
    while not steps[-1].done():
        assert time.monotonic() < deadline
    for batch, step in zip(batches, steps, strict=True):
        for clip, tokens in zip(batch, step.result(), strict=True):
            assert_same(tokens, naive_greedy(model, encoder.encode([clip])[0], None))


def test_groups_of_steps_give_the_same_tokens(monkeypatch, caplog):
    monkeypatch.setenv("TACHY_PORTABLE", "1")
    model = tiny_model("rnnt")
    with opened(model, "cuda") as backend:
        assert backend.loop.in_groups
        assert_hears_as_the_naive_loop(backend, model)
    assert "by itself" not in caplog.text


def test_a_step_that_a_loop_cannot_hold_runs_in_groups_and_says_so_once(monkeypatch, caplog):
    """As with a runtime that allocates while it runs."""
    from cuda.bindings import driver

    from tachy_engines.cuda.engine import Engine
    from tachy_engines.cuda.gpu import checked

    def allocating(engine, stream, enqueue=Engine.enqueue):
        enqueue(engine, stream)
        if engine.name == "joint":
            checked(driver.cuMemFreeAsync(checked(driver.cuMemAllocAsync(256, stream.handle)), stream.handle))

    monkeypatch.delenv("TACHY_PORTABLE", raising=False)
    monkeypatch.setattr(Engine, "enqueue", allocating)
    model = tiny_model("tdt")
    try:
        with caplog.at_level(logging.WARNING), opened(model, "cuda") as backend:
            assert_hears_as_the_naive_loop(backend, model)
    finally:
        driver.cuDeviceGraphMemTrim(0)
        peak = driver.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH
        driver.cuDeviceSetGraphMemAttribute(0, peak, driver.cuuint64_t(0))  # Another test reads it.
    assert caplog.text.count("cannot run the decoding loop by itself") == 1
    assert "MEM_ALLOC" in caplog.text
