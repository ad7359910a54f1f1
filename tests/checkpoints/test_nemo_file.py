import gzip
import io
import os
import pickle
import random
import shutil
import tarfile

import numpy as np
import pytest
import torch

from support.model_files import (
    CONFIG,
    WEIGHTS,
    nemo_members,
    nemo_with_pickle,
    nemo_with_weights,
    refusal,
    write_tar,
)
from support.oracles import NEMO_FILE
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.errors import ModelError


@pytest.fixture(scope="module")
def original():
    return load_checkpoint(NEMO_FILE)


@pytest.fixture
def state():
    return torch.load(io.BytesIO(nemo_members()[WEIGHTS]))


def saved(state, **options):
    file = io.BytesIO()
    torch.save(state, file, **options)
    return file.getvalue()


def test_gzipped_renamed_or_in_a_folder(tmp_path, original):
    bare = {name.removeprefix("./"): content for name, content in nemo_members().items()}
    gzipped = write_tar(tmp_path / "old.nemo", bare, "w:gz")
    renamed = shutil.copy(NEMO_FILE, tmp_path / "モデル (1).tar")
    for model in (gzipped, renamed, tmp_path):
        assert load_checkpoint(model).fingerprint == original.fingerprint


def test_shared_storages_strides_and_parameters(tmp_path, state, original):
    names = [name for name in state if ".lstm." in name]
    flat = torch.cat([state[name].flatten() for name in names])
    for name, part in zip(names, flat.split([state[name].numel() for name in names]), strict=True):
        state[name] = part.view(state[name].shape)
    state["joint.enc.weight"] = state["joint.enc.weight"].T.contiguous().T
    state["joint.enc.bias"] = state["joint.enc.bias"].repeat_interleave(3)[1::3]
    state["joint.pred.bias"] = torch.nn.Parameter(state["joint.pred.bias"])
    assert load_checkpoint(nemo_with_weights(tmp_path, saved(state))).fingerprint == original.fingerprint


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions_read_as_float32(tmp_path, state, dtype):
    state = {name: tensor.to(dtype) for name, tensor in state.items()}
    weight = load_checkpoint(nemo_with_weights(tmp_path, saved(state))).weights["joint.enc.weight"]
    np.testing.assert_array_equal(weight, state["joint.enc.weight"].float().numpy(), strict=True)


def test_faulty_weights_are_named(tmp_path, state):
    def message(state, **options):
        return refusal(nemo_with_weights(tmp_path, saved(state, **options)))

    assert "left over: encoder.adapter.weight" in message(state | {"encoder.adapter.weight": torch.ones(2)})
    assert "joint.enc.bias holds NaN" in message(state | {"joint.enc.bias": state["joint.enc.bias"] / 0})
    assert "'state_dict' is not a tensor" in message({"state_dict": state})
    assert "not in torch's zip format" in message(state, _use_new_zipfile_serialization=False)
    del state["joint.pred.bias"]
    assert "missing: joint.pred.bias" in message(state)


@pytest.mark.parametrize("remembered_from", [0, 1 << 40])
def test_zeroed_weights_are_noticed_even_in_a_file_that_was_sound(tmp_path, monkeypatch, remembered_from):
    monkeypatch.setattr("tachy_engines.cache.REMEMBERED_BYTES", remembered_from)
    path = shutil.copy(NEMO_FILE, tmp_path / "a.nemo")
    weight = load_checkpoint(path).weights["joint.out.weight"].tobytes()[:4000]
    whole = path.read_bytes()
    assert len(weight) == 4000 and weight in whole
    path.write_bytes(whole.replace(weight, bytes(4000)))
    for _ in range(2):
        assert "does not match its checksum). Download it again" in refusal(path)


def test_checksums_are_read_once_for_a_file(tmp_path, monkeypatch, original):
    monkeypatch.setattr("tachy_engines.cache.REMEMBERED_BYTES", 0)
    path = shutil.copy(NEMO_FILE, tmp_path / "a.nemo")
    load_checkpoint(path)
    monkeypatch.setattr("zlib.crc32", lambda _: pytest.fail("The weights were read again."))
    assert load_checkpoint(path).fingerprint == original.fingerprint


def test_weights_that_were_saved_without_checksums_load(tmp_path, state, original):
    torch.serialization.set_crc32_options(False)
    try:
        weights = saved(state)
    finally:
        torch.serialization.set_crc32_options(True)
    assert load_checkpoint(nemo_with_weights(tmp_path, weights)).fingerprint == original.fingerprint


def test_a_pickle_runs_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for protocol in (0, 2, 5):
        assert "mkdir" in refusal(nemo_with_pickle(tmp_path, pickle.dumps({"a": MakesAFolder()}, protocol)))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("offset", "size", "stride"), [(0, 5, 1), (3, 2, 1), (-1, 1, 1), (0, 2, 100), (0, 2, -1), (0, 1 << 40, 0)]
)
def test_a_tensor_stays_inside_its_storage(tmp_path, offset, size, stride):
    def one_tensor(offset, size, stride):
        storage = "(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI4\ntQ"
        view = f"I{offset}\n(I{size}\nt(I{stride}\nt"
        return nemo_with_pickle(tmp_path, f"(dVa\nctorch._utils\n_rebuild_tensor_v2\n({storage}{view}tRs.")

    assert "left over: a" in refusal(one_tensor(0, 4, 1))
    assert "weights are damaged" in refusal(one_tensor(offset, size, stride))


def test_a_pickle_cannot_claim_memory(tmp_path):
    assert "out of range" in refusal(nemo_with_pickle(tmp_path, b"\x80\x02}r\xff\xff\xff\x00."))


def test_members_are_not_extracted_and_links_not_followed(tmp_path, monkeypatch, original):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    members = nemo_members() | {"../escaped": b"x", f"{tmp_path}/absolute": b"x"}
    assert load_checkpoint(write_tar(tmp_path / "a.nemo", members)).fingerprint == original.fingerprint
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.nemo", "work"]

    (tmp_path / "outside.yaml").write_bytes(members.pop(CONFIG))
    link = tarfile.TarInfo(CONFIG)
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside.yaml")
    with tarfile.open(write_tar(tmp_path / "b.nemo", members), "a") as tar:
        tar.addfile(link)
    assert "holds no model_config.yaml" in refusal(tmp_path / "b.nemo")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda whole: b"", "not a .nemo file"),
        (lambda whole: b"<html>Not found</html>", "not a .nemo file"),
        (lambda whole: whole[: len(whole) // 2], "cut short"),
        (lambda whole: gzip.compress(whole)[:9000], "cut short"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda whole: gzip.compress(bytes(1 << 20)) * 40, "times its size"),
    ],
)
def test_files_that_are_no_model(tmp_path, content, words):
    (tmp_path / "a.nemo").write_bytes(content(NEMO_FILE.read_bytes()))
    assert words in refusal(tmp_path / "a.nemo")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_damage_anywhere_loads_or_is_a_model_error(tmp_path):
    generator, members, refused = random.Random(0), nemo_members(), 0
    for trial in range(100):
        name = generator.choice([name for name in members if members[name]])
        damaged = bytearray(members[name])
        # The start and the end of the weights hold their pickle and their directory.
        for _ in range(3):
            damaged[generator.randrange(-min(len(damaged), 9000), min(len(damaged), 9000))] = (
                generator.randrange(256)
            )
        try:
            load_checkpoint(write_tar(tmp_path / f"{trial}.nemo", members | {name: bytes(damaged)}))
        except ModelError:
            refused += 1
    assert refused > 50
