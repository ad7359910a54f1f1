import json

import numpy as np
import pytest
import safetensors.torch
import torch

from support.model_files import refusal, transformers_copy
from support.oracles import FIXTURES, NEMO_FILE, SHARDED_FOLDER, TRANSFORMERS_FOLDER
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.front_end import front_end_weights


@pytest.mark.parametrize("path", [NEMO_FILE, FIXTURES / "nemo" / "parakeet-rnnt-0.6b.nemo"])
def test_the_computed_window_and_mel_bank_are_nemos(path):
    checkpoint = load_checkpoint(path)
    for name, computed in front_end_weights(checkpoint.config.encoder.mel).items():
        np.testing.assert_allclose(computed, checkpoint.weights[name], rtol=1e-6, atol=2e-7)


def test_an_older_layout_and_idle_keys(tmp_path):
    folder = transformers_copy(tmp_path, {"_name_or_path": "mine", "encoder_config.layerdrop": 0.5})
    processor = json.loads((folder / "processor_config.json").read_text())
    (folder / "processor_config.json").unlink()
    (folder / "preprocessor_config.json").write_text(json.dumps(processor["feature_extractor"]), "utf-8-sig")
    assert load_checkpoint(folder).fingerprint == load_checkpoint(TRANSFORMERS_FOLDER).fingerprint


def test_bfloat16_and_faulty_weights(tmp_path):
    file = transformers_copy(tmp_path) / "model.safetensors"
    state = safetensors.torch.load(file.read_bytes())
    # The fixtures' weights are exact in bfloat16.
    safetensors.torch.save_file({name: tensor.bfloat16() for name, tensor in state.items()}, file)
    assert load_checkpoint(file.parent).fingerprint == load_checkpoint(TRANSFORMERS_FOLDER).fingerprint
    safetensors.torch.save_file(state | {"lora.weight": torch.ones(2)}, file)
    assert "left over: lora.weight" in refusal(file.parent)
    safetensors.torch.save_file(state | {"joint.head.weight": torch.ones(2, dtype=torch.int8)}, file)
    assert "joint.head.weight is stored as I8" in refusal(file.parent)


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("config.json", "model_type", "parakeet_ctc"),
        ("config.json", "hidden_act", "tanh"),
        ("config.json", "blank_token_id", 0),
        ("config.json", "durations", [0, -1]),
        ("config.json", "encoder_config.hidden_act", "gelu"),
        ("config.json", "encoder_config.convolution_bias", True),
        ("config.json", "encoder_config.subsampling_conv_stride", 3),
        ("processor_config.json", "feature_extractor.sampling_rate", 8000),
        ("processor_config.json", "feature_extractor.feature_size", 80),
        ("processor_config.json", "feature_extractor.feature_extractor_type", "WhisperFeatureExtractor"),
    ],
)
def test_what_is_not_implemented_is_named(tmp_path, file, key, value):
    assert key in refusal(transformers_copy(tmp_path, {key: value}, file))


@pytest.mark.parametrize(
    "file", ["config.json", "tokenizer.json", "processor_config.json", "model.safetensors"]
)
def test_a_damaged_or_missing_file_is_named(tmp_path, file):
    path = transformers_copy(tmp_path) / file
    path.write_bytes(path.read_bytes()[:-20])
    assert file in refusal(path.parent)
    path.unlink()
    assert file in refusal(path.parent)


def test_another_models_tokenizer(tmp_path):
    folder = transformers_copy(tmp_path, {f"model.vocab.new{n}": 73 + n for n in range(50)}, "tokenizer.json")
    assert "and its joint 72" in refusal(folder)


def test_shards_are_all_there_and_inside_the_folder(tmp_path):
    index = "model.safetensors.index.json"
    folder = transformers_copy(tmp_path / "a", source=SHARDED_FOLDER)
    shard = max(folder.glob("model-*.safetensors"))
    shard.unlink()
    assert shard.name in refusal(folder)
    assert index in refusal(
        transformers_copy(tmp_path / "b", {"weight_map.a": "../a"}, index, SHARDED_FOLDER)
    )
