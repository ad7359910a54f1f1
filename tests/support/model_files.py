"""Altered copies of the fixture checkpoints."""

import io
import json
import shutil
import tarfile
import zipfile

import pytest
import yaml

from support.oracles import NEMO_FILE, TRANSFORMERS_FOLDER
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.errors import ModelError

CONFIG, WEIGHTS = "./model_config.yaml", "./model_weights.ckpt"
ABSENT = object()


def refusal(model):
    """The message, without the model's path, in which pytest repeats a test's parameters."""
    with pytest.raises(ModelError) as caught:
        load_checkpoint(model)
    assert str(model) in str(caught.value)
    return str(caught.value).replace(f"the model {model}", "")


def nemo_members(path=NEMO_FILE):
    with tarfile.open(path) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def changed(settings, changes):
    """`changes` has dotted keys."""
    for dotted, value in changes.items():
        *parents, key = dotted.split(".")
        section = settings
        for parent in parents:
            section = section.setdefault(parent, {})
        if value is ABSENT:
            del section[key]
        else:
            section[key] = value
    return settings


def nemo_with_settings(folder, changes):
    members = nemo_members()
    members[CONFIG] = yaml.safe_dump(changed(yaml.safe_load(members[CONFIG]), changes)).encode()
    return write_tar(folder / "model.nemo", members)


def nemo_with_weights(folder, weights):
    return write_tar(folder / "model.nemo", nemo_members() | {WEIGHTS: weights})


def nemo_with_pickle(folder, pickled):
    stored = io.BytesIO()
    with zipfile.ZipFile(stored, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
        archive.writestr("archive/data/0", bytes(16))
    return nemo_with_weights(folder, stored.getvalue())


def transformers_copy(folder, changes=None, file="config.json", source=TRANSFORMERS_FOLDER):
    copy = shutil.copytree(source, folder / "model")
    (copy / file).write_text(json.dumps(changed(json.loads((copy / file).read_bytes()), changes or {})))
    return copy
