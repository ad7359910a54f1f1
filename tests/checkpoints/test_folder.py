import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from support.model_files import refusal, transformers_copy
from support.oracles import FIXTURES, NEMO_FILE, ROOT, TRANSFORMERS_FOLDER
from support.reference_text import decode
from tachy_engines import cache
from tachy_engines.checkpoints import assembly, folder, load_checkpoint
from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.folder import DESCRIPTION, save_folder
from tachy_engines.errors import ModelError

PROMPTED = FIXTURES / "nemo" / "nemotron-3.5-asr-streaming-0.6b.nemo"


def nudged(checkpoint):
    weights = dict(checkpoint.weights)
    weights["joint.out.bias"] = np.nextafter(weights["joint.out.bias"], np.float32(9))
    return assemble("nudged", checkpoint.config, weights, checkpoint.vocabulary)


@pytest.mark.parametrize("source", [NEMO_FILE, PROMPTED, TRANSFORMERS_FOLDER])
def test_a_saved_model_is_the_same_model(tmp_path, source):
    original = nudged(load_checkpoint(source))
    save_folder(original, tmp_path / "new" / "model")
    read = load_checkpoint(tmp_path / "new" / "model")
    assert (read.config, read.vocabulary) == (original.config, original.vocabulary)
    assert (read.fingerprint, read.folder) == (original.fingerprint, tmp_path / "new" / "model")
    for name, tensor in original.weights.items():
        np.testing.assert_array_equal(read.weights[name], tensor, strict=True)
    assert len({file.stat().st_mode for file in read.folder.iterdir()}) == 1


def test_version_1_still_reads():
    checkpoint = load_checkpoint(ROOT / "tests" / "fixtures" / "folder-version-1")
    assert checkpoint.config.head.durations == (0, 1, 2)
    assert checkpoint.config.encoder.contexts == ((4, 1), (4, 0))
    assert decode(checkpoint.vocabulary, [2, 0, 3]) == "a b"


def test_saving_again_replaces_the_model_and_keeps_other_files(tmp_path):
    save_folder(load_checkpoint(TRANSFORMERS_FOLDER), tmp_path)
    (tmp_path / "README.md").write_text("mine")
    second = nudged(load_checkpoint(NEMO_FILE))
    save_folder(second, tmp_path)
    save_folder(load_checkpoint(tmp_path), tmp_path)
    assert load_checkpoint(tmp_path).fingerprint == second.fingerprint
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".md", ".model", ".safetensors"]


@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_failed_save_leaves_the_old_model(tmp_path, monkeypatch, failing):
    first, calls = load_checkpoint(TRANSFORMERS_FOLDER), iter(range(1, 9))
    save_folder(first, tmp_path)

    def fsync(_):
        if next(calls) == failing:
            raise OSError("No space left on device")

    monkeypatch.setattr(folder.os, "fsync", fsync)
    with pytest.raises(ModelError, match="No space left"):
        save_folder(load_checkpoint(NEMO_FILE), tmp_path)
    assert load_checkpoint(tmp_path).fingerprint == first.fingerprint
    assert not list(tmp_path.glob("*.partial"))


def test_another_formats_folder_is_not_written_to(tmp_path):
    with pytest.raises(ModelError, match="another format"):
        save_folder(load_checkpoint(NEMO_FILE), transformers_copy(tmp_path))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 3, "encoder": None}, "Upgrade tachy"),
        ({"family": "other"}, "damaged"),
        ({"head": {"blank": "many"}}, "damaged"),
        ({"weights": "gone.safetensors"}, "gone.safetensors"),
    ],
)
def test_a_description_that_cannot_be_honoured(tmp_path, changes, words):
    save_folder(load_checkpoint(NEMO_FILE), tmp_path)
    (tmp_path / DESCRIPTION).write_text(
        json.dumps(json.loads((tmp_path / DESCRIPTION).read_bytes()) | changes)
    )
    assert words in refusal(tmp_path)


def test_the_fingerprint_follows_weights_and_config():
    original = load_checkpoint(NEMO_FILE)
    config = replace(original.config, head=replace(original.config.head, max_symbols=3))
    reconfigured = assemble("other", config, original.weights, original.vocabulary)
    assert len({original.fingerprint, nudged(original).fingerprint, reconfigured.fingerprint}) == 3


def test_the_fingerprint_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    hashed, hash_weights = [], assembly._fingerprint
    monkeypatch.setenv("TACHY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "REMEMBERED_BYTES", 1)
    monkeypatch.setattr(assembly, "_fingerprint", lambda *both: hashed.append(1) or hash_weights(*both))
    path = shutil.copytree(TRANSFORMERS_FOLDER, tmp_path / "model") / "model.safetensors"
    first = load_checkpoint(path.parent)
    assert (load_checkpoint(path.parent).fingerprint, len(hashed)) == (first.fingerprint, 1)

    (memo,) = (tmp_path / "cache" / "fingerprints").iterdir()
    memo.write_text(first.fingerprint[:20])
    assert (load_checkpoint(path.parent).fingerprint, len(hashed)) == (first.fingerprint, 2)

    times = path.stat()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(first.weights["joint.out.bias"].tobytes()))
        file.write(b"\1")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert load_checkpoint(path.parent).fingerprint != first.fingerprint


def test_paths_that_hold_no_model(tmp_path):
    for absent in ("", "startr", "./a/b", "models/mine.nemo", str(tmp_path / "absent"), tmp_path / "absent"):
        assert "no such file or folder" in refusal(absent)
    assert "holds no .nemo file" in refusal(tmp_path)
    for name in ("a.nemo", "b.nemo"):
        (tmp_path / name).touch()
    assert "a.nemo, b.nemo" in refusal(tmp_path)
