import fcntl
import json
import os
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from seeding.weights import seeded_checkpoint
from support.command_line import tachy
from support.tiny_models import CONFORMER, OPTIONS, TDT, babble, opened, with_weights
from tachy_engines import cache
from tachy_engines.backend import Clip
from tachy_engines.cache_upkeep import DAY, prune
from tachy_engines.config import ModelConfig
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.graphs import GRAPH_VERSION

CLIP = Clip(babble(np.random.default_rng(0), 16_000))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TACHY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def model():
    """Wide enough that its matrices are most of it."""
    encoder = replace(CONFORMER, layers=1, width=256, feed_forward_width=2048)
    return replace(seeded_checkpoint(ModelConfig(encoder, TDT), seed=0), name="wide")


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def files(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def age(root, days):
    for path in root.rglob("*"):
        os.utime(path, (time.time() - days * DAY,) * 2)


def released_entry(folder, key):
    """As the first release wrote it."""
    entry = cache.entry_path(folder, key)
    entry.mkdir(parents=True)
    (entry / "engine.plan").write_bytes(b"plan")
    (entry / cache.CONTENTS).write_text(json.dumps({"key": key, "files": {"engine.plan": 0}}))
    entry.with_suffix(".lock").touch()
    return entry


def test_other_limits_alignment_and_an_adapted_model_share_the_weights(root, model):
    CpuEncoder(model, OPTIONS)
    once = size(root)
    adapted = with_weights(model, {"joint.enc.weight": model.weights["joint.enc.weight"] * 2})
    CpuEncoder(model, replace(OPTIONS, max_clip_seconds=2))
    CpuEncoder(model, OPTIONS, frozen=True)
    CpuEncoder(adapted, OPTIONS)
    assert once > 10e6 and size(root) < 1.15 * once


def test_a_damaged_shared_file_is_written_again(root, model):
    (expected,) = CpuEncoder(model, OPTIONS).encode([CLIP])
    largest = max((root / cache.TENSORS).iterdir(), key=lambda file: file.stat().st_size)
    largest.write_bytes(bytes(largest.stat().st_size))
    np.testing.assert_array_equal(CpuEncoder(model, OPTIONS).encode([CLIP])[0], expected)


def test_pruning_keeps_what_was_used_lately_with_all_that_it_shares(root, model):
    CpuEncoder(model, OPTIONS)
    needed = files(root)
    CpuEncoder(with_weights(model, {"joint.enc.bias": model.weights["joint.enc.bias"] + 1}), OPTIONS)
    age(root, 31)
    CpuEncoder(model, OPTIONS)
    everything = files(root)
    assert "Would free" in tachy("cache", "prune", "--dry-run").stdout
    assert "Nothing" in tachy("cache", "prune", "--days", 40).stdout
    assert files(root) == everything > needed
    assert "Freed" in tachy("cache", "prune").stdout
    assert files(root) == needed


def test_a_running_model_outlives_its_cache_and_other_files_stay(root, model, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "kept").touch()
    others = {"notes.txt", "tensors/mine.tensor", f"graphs/{'a' * 20}/mine", "plans/tmpabcdefgh/mine"}
    with opened(model, "cpu") as backend:
        for name in others:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        (root / "graphs" / ("b" * 20)).symlink_to(tmp_path / "outside")
        (root / "graphs" / f"{'c' * 20}.lock").touch()
        age(root, 1)
        (before,) = backend.step([CLIP]).result()
        listing, held = tachy("cache").stdout, size(root)
        assert "wide" in listing and "fp32 graphs, CPU" in listing
        *rows, total = tachy("cache", "prune", "--days", 0).stdout.splitlines()
        assert rows == listing.splitlines()[:-1] and total.startswith(f"Freed {held / 1e6:.1f} MB")
        assert files(root) == others and (tmp_path / "outside" / "kept").exists()
        assert backend.step([CLIP]).result()[0].log_probs.tolist() == before.log_probs.tolist()


def test_what_older_releases_and_killed_processes_left_is_stale(root):
    plan = {"weights": "f" * 64, "graphs": GRAPH_VERSION, "precision": "fp16", "gpu": "a card"}
    (root / cache.KERNELS).mkdir(parents=True)
    for key in (plan, {**plan, "graphs": GRAPH_VERSION + 1}, {**plan, "graphs": GRAPH_VERSION - 1}):
        current = files(root)
        released_entry(root / "plans", key)
        cache.entry_path(root / cache.KERNELS, {**key, "weights": None}).write_bytes(b"kernels")
    released_entry(root / cache.GRAPHS, {"weights": "f" * 64, "graphs": GRAPH_VERSION})
    (released_entry(root / "plans", {"killed": True}) / cache.CONTENTS).unlink()
    cache.share(root / cache.TENSORS, b"of a killed build", ".tensor")
    cache.share(root / "plans" / "tmpabcd_123" / cache.TENSORS, b"of a killed check", ".tensor")
    age(root, 1)
    listing = tachy("cache").stdout
    assert all(words in listing for words in ("fp16 plans, a card", "older tachy", "unfinished", "kernels"))
    tachy("cache", "prune")
    assert files(root) == current


def test_pruning_waits_for_a_build_and_leaves_one_of_an_older_release(root):
    older = released_entry(root / "plans", {})
    (older / cache.CONTENTS).unlink()
    pruner = threading.Thread(target=prune, args=(root, 30))

    def build(folder):
        shared = cache.share(root / cache.TENSORS, b"not listed yet", ".tensor")
        pruner.start()
        pruner.join(0.2)
        return [shared]

    key = {"weights": "f", "graphs": GRAPH_VERSION}
    with cache.locked(older.with_suffix(".lock"), fcntl.LOCK_EX, None):
        entry = cache.cached(root / cache.GRAPHS, key, build)
        pruner.join()
    assert cache.is_whole(entry, key) and (older / "engine.plan").exists()


def test_an_absent_cache_and_a_wrong_age(root):
    assert "holds 0.0 MB" in tachy("cache").stdout
    assert tachy("cache", "prune").exit_code == 0 and not root.exists()
    assert tachy("cache", "prune", "--days", "nan").exit_code == 2
