import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save

from seeding.weights import seeded_checkpoint
from support.local_hub import COMMIT, local_hub
from support.model_files import refusal
from support.oracles import NEMO_FILE, SHARDED_FOLDER, TRANSFORMERS_FOLDER
from tachy.adaptation.adapt import with_weights
from tachy_engines.checkpoints import DEFAULT_MODEL, load_checkpoint
from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.checkpoint import HubBase
from tachy_engines.checkpoints.folder import DESCRIPTION, save_folder
from tachy_engines.checkpoints.hub import download
from tachy_engines.config import HeadConfig, ModelConfig, Wav2Vec2Config

RELEASED_FOLDER = Path(__file__).parents[1] / "fixtures" / "release-cb067c0" / "model"


def point_at(url, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with local_hub() as server:
        point_at(server.url, monkeypatch)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()} | {
        "README.md": b"a",
        "model.onnx": b"b",
    }


def both_formats():
    return files_of(TRANSFORMERS_FOLDER) | {"b.nemo": NEMO_FILE.read_bytes()}


def test_of_two_formats_only_the_transformers_files_are_fetched_and_only_once(hub):
    hub.repositories["a/b"] = both_formats()
    assert load_checkpoint("a/b").fingerprint == load_checkpoint(TRANSFORMERS_FOLDER).fingerprint
    assert hub.downloads == ["config.json", "processor_config.json", "tokenizer.json", "model.safetensors"]
    asked = hub.requests
    assert load_checkpoint("https://huggingface.co/a/b").name == "a/b"
    assert hub.requests == asked


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(
    "also_cached",
    [
        [],
        ["config.json", "processor_config.json", "tokenizer.json"],
        ["config.json", "model.safetensors"],
        ["config.json", "processor_config.json", "model.safetensors"],
    ],
)
def test_a_nemo_file_in_the_cache_is_used_without_asking(hub, monkeypatch, also_cached, offline):
    hub.repositories["a/b"] = both_formats()
    for name in ["b.nemo", *also_cached]:
        download("a/b", name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    asked = hub.requests
    assert load_checkpoint("a/b").fingerprint == load_checkpoint(NEMO_FILE).fingerprint
    assert hub.requests == asked


def test_a_nemo_file_that_comes_later_does_not_change_the_model(hub):
    hub.repositories["a/b"] = both_formats()
    first = load_checkpoint("a/b")
    download("a/b", "b.nemo")
    assert load_checkpoint("a/b").fingerprint == first.fingerprint != load_checkpoint(NEMO_FILE).fingerprint


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"config.json": b'{"model_type": "parakeet_ctc"}'}, "parakeet_ctc"),
        ({"tokenizer.json": None}, "no tokenizer.json"),
        ({"model.safetensors": None, "adapter.safetensors": b"a"}, "no model.safetensors"),
    ],
)
def test_the_nemo_file_is_fetched_where_the_others_cannot_be_used(hub, caplog, change, reason):
    hub.repositories["a/b"] = {name: data for name, data in (both_formats() | change).items() if data}
    with caplog.at_level("INFO", "tachy"):
        assert load_checkpoint("a/b").fingerprint == load_checkpoint(NEMO_FILE).fingerprint
    assert reason in caplog.text
    assert [name for name in hub.downloads if not name.endswith(".json")] == ["b.nemo"]
    asked = hub.requests
    load_checkpoint("a/b")
    assert hub.requests == asked


def test_a_failed_download_is_no_reason_to_take_the_other_format(hub):
    hub.repositories["a/b"] = both_formats() | {"processor_config.json": None}  # Listed, but not served.
    assert "cannot be fetched" in refusal("a/b")
    assert hub.downloads == ["config.json"]


def test_a_sharded_repository_resumes_where_it_stopped(hub, tmp_path):
    hub.repositories["a/b"] = files_of(SHARDED_FOLDER)
    assert load_checkpoint("a/b").fingerprint == load_checkpoint(SHARDED_FOLDER).fingerprint
    needed = {file.name for file in SHARDED_FOLDER.iterdir()} - {
        "generation_config.json",
        "tokenizer_config.json",
    }
    assert sorted(hub.downloads) == sorted(needed)

    shard = max((tmp_path / "hub").rglob("model-*.safetensors"))
    shard.resolve().unlink()
    hub.downloads.clear()
    load_checkpoint("a/b")
    assert hub.downloads == [shard.name]
    asked = hub.requests
    load_checkpoint("a/b")
    assert hub.requests == asked


def test_another_kind_of_model_is_refused_before_its_weights(hub):
    hub.repositories["a/b"] = {"config.json": b'{"model_type": "whisper"}', "model.safetensors": b"large"}
    assert "model_type is 'whisper'" in refusal("a/b")
    assert hub.downloads == ["config.json"]


def test_a_folder_stores_only_what_its_base_does_not_supply(hub, tmp_path):
    encoder = Wav2Vec2Config(1, 16, 2, 16, conv_channels=8, position_groups=2, adapter_width=8)
    seeded = seeded_checkpoint(ModelConfig(encoder, HeadConfig(28, 8, 1, 8)), 0)
    frozen = {name: tensor for name, tensor in seeded.weights.items() if name.startswith("wav2vec2.")}
    tuned = "wav2vec2.encoder.layer_norm.bias"
    base = frozen | {tuned: frozen[tuned] + 1, "lm_head.bias": frozen[tuned]}
    hub.repositories["a/base"] = {"model.safetensors": save(base)}
    checkpoint = assemble(
        "a", seeded.config, seeded.weights, seeded.vocabulary, base=HubBase("a/base", COMMIT)
    )
    save_folder(checkpoint, tmp_path / "small")

    (stored,) = (tmp_path / "small").glob("*.safetensors")
    assert set(load_file(stored)) == set(seeded.weights) - set(frozen) | {tuned}
    asked = hub.requests
    read = load_checkpoint(tmp_path / "small")
    assert (read.fingerprint, read.base, hub.requests) == (seeded.fingerprint, checkpoint.base, asked)
    hub.repositories["a/small"] = files_of(tmp_path / "small")
    assert load_checkpoint("a/small").fingerprint == seeded.fingerprint


def test_a_model_that_cannot_be_fetched_names_the_ways_out(hub, monkeypatch):
    messages = [refusal(DEFAULT_MODEL)]
    assert (hub.requests, "HTTP 404" in messages[0]) == (1, True)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(f"http://127.0.0.1:{deaf.getsockname()[1]}", monkeypatch)
        messages.append(refusal(DEFAULT_MODEL))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        messages.append(refusal(DEFAULT_MODEL))
    assert "refused" in messages[1] and "HF_HUB_OFFLINE" in messages[2]
    assert all("--model starter" in message and ".nemo file" in message for message in messages)


def test_progress_goes_to_standard_error(hub, tmp_path):
    hub.repositories["a/b"] = {"b.nemo": NEMO_FILE.read_bytes()}
    program = "from tachy_engines.checkpoints import load_checkpoint; load_checkpoint('a/b')"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    # With this position the bar is drawn although standard error is no terminal.
    environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "TQDM_POSITION": "-1"}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "")
    assert "b.nemo" in run.stderr and "100%" in run.stderr


@pytest.mark.parametrize(
    "files", [lambda: {"b.nemo": NEMO_FILE.read_bytes()}, both_formats, lambda: files_of(RELEASED_FOLDER)]
)
def test_a_model_made_from_a_hub_model_refers_to_it_at_its_commit(hub, tmp_path, files):
    hub.repositories["a/b"] = files()
    original = load_checkpoint("a/b")
    adapted = with_weights(original, {"joint.out.bias": original.weights["joint.out.bias"] + 1})
    save_folder(adapted, tmp_path / "adapted")
    (stored,) = (tmp_path / "adapted").glob("*.safetensors")
    assert set(load_file(stored)) == {"joint.out.bias"}
    assert json.loads((tmp_path / "adapted" / DESCRIPTION).read_bytes())["version"] == 2

    # The main branch moves on.
    (tmp_path / "hub" / "models--a--b" / "refs" / "main").write_text("1" * 40)
    asked = hub.requests
    assert (load_checkpoint(tmp_path / "adapted").fingerprint, hub.requests) == (adapted.fingerprint, asked)

    # Another machine, when the repository has gained a format.
    shutil.rmtree(tmp_path / "hub")
    hub.repositories["a/b"] |= both_formats()
    again = load_checkpoint(tmp_path / "adapted")
    assert (again.fingerprint, again.base) == (adapted.fingerprint, original.base)

    shutil.rmtree(tmp_path / "hub")
    del hub.repositories["a/b"]
    assert "a/b cannot be fetched" in refusal(tmp_path / "adapted")


def test_a_model_from_local_files_is_written_whole_as_version_1(tmp_path):
    original = load_checkpoint(NEMO_FILE)
    save_folder(original, tmp_path)
    assert set(load_file(next(tmp_path.glob("*.safetensors")))) == set(original.weights)
    assert json.loads((tmp_path / DESCRIPTION).read_bytes())["version"] == 1
