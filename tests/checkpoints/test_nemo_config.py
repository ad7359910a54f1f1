import re
from dataclasses import replace

import pytest

from seeding.shapes import PUBLISHED_SHAPES
from support.model_files import ABSENT, CONFIG, nemo_members, nemo_with_settings, refusal, write_tar
from support.oracles import NEMO_FILE
from tachy_engines.checkpoints import load_checkpoint
from tachy_engines.checkpoints.layout import weight_shapes
from tachy_engines.checkpoints.nemo_config import nemo_config, parse_nemo_yaml
from tachy_engines.checkpoints.transformers_folder import transformers_config
from tachy_engines.checkpoints.transformers_names import transformers_names


@pytest.mark.parametrize("name", PUBLISHED_SHAPES)
def test_published_configs_and_weight_lists(name, shared):
    folder, shape = shared / "models" / name, PUBLISHED_SHAPES[name]
    config = nemo_config(parse_nemo_yaml((folder / "model_config.yaml").read_bytes()), shape.head.blank)
    assert shape.encoder.prompts.items() <= config.encoder.prompts.items()
    assert replace(config, encoder=replace(config.encoder, prompts=shape.encoder.prompts)) == shape
    if (folder / "config.json").exists():
        assert transformers_config(folder) == config

    shapes, renamed = {}, {}
    for line in (folder / "weights.tsv").read_text().splitlines():
        if line.startswith(("#", "ctc_decoder.")) or "num_batches_tracked" in line:
            continue
        for layer in range(config.encoder.layers):
            weight, sizes, *theirs = line.format(i=layer).replace("joint_net.2", "out").split("\t")
            shapes[weight] = tuple(map(int, re.findall(r"\d+", sizes)))
            renamed |= {weight: theirs[0]} if theirs and theirs != ["-"] else {}
    assert weight_shapes(config) == shapes
    assert renamed.items() <= transformers_names(config).items()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("preprocessor._target_", "nemo.collections.asr.modules.AudioToMFCCPreprocessor"),
        ("preprocessor.sample_rate", 8000),
        ("preprocessor.normalize", "all_features"),
        ("preprocessor.normalize", {"fixed_mean": [0], "fixed_std": [1]}),
        ("preprocessor.log", False),
        ("preprocessor.log_zero_guard_type", "clamp"),
        ("preprocessor.exact_pad", True),
        ("preprocessor.mag_power", 1.0),
        ("preprocessor.frame_splicing", 3),
        ("preprocessor.n_fft", 256),
        ("preprocessor.preemph", "strong"),
        ("encoder.subsampling", "striding"),
        ("encoder.subsampling", ABSENT),
        ("encoder.subsampling_factor", 6),
        ("encoder.self_attention_model", "abs_pos"),
        ("encoder.att_context_size", [1, 2, 3]),
        ("encoder.att_context_size", "wide"),
        ("encoder.global_tokens", 1),
        ("encoder.conv_norm_type", "instance_norm"),
        ("encoder.feat_out", 16),
        ("encoder.n_heads", 5),
        ("encoder.n_layers", 10**9),
        ("encoder.d_model", ABSENT),
        ("encoder.d_model", "${nowhere}"),
        ("encoder.from_a_later_release", False),
        ("decoder._target_", "nemo.collections.asr.modules.StatelessTransducerDecoder"),
        ("decoder.normalization_mode", "layer"),
        ("decoder.blank_as_pad", False),
        ("decoder.prednet.rnn_hidden_size", 2048),
        ("joint._target_", "nemo.collections.asr.modules.HATJoint"),
        ("joint.jointnet.activation", "tanh"),
        ("decoding.strategy", "beam"),
        ("decoding.big_blank_durations", [2, 4]),
        ("loss.loss_name", "multiblank_rnnt"),
        ("tokenizer.type", "agg"),
        ("tokenizer", ABSENT),
    ],
)
def test_what_is_not_implemented_is_named(tmp_path, key, value):
    assert key in refusal(nemo_with_settings(tmp_path, {key: value}))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"encoder.reduction": "pooling", "encoder.reduction_factor": 2}, "encoder.reduction is 'pooling'"),
        (
            {"decoding.greedy.ngram_lm_model": "a.arpa", "decoding.greedy.ngram_lm_alpha": 0.3},
            "ngram_lm_model",
        ),
        ({"joint": ABSENT, "target": "nemo.EncDecCTCModelBPE"}, "EncDecCTCModelBPE, which has no transducer"),
        ({"encoder.n_layers": 3}, "missing: encoder.layers.2.norm_feed_forward1.weight"),
        ({"encoder.n_layers": 1}, "left over: encoder.layers.1."),
        ({"loss.tdt_kwargs.durations": [0, 1]}, "joint.out.bias is [78], not [75]"),
    ],
)
def test_other_refusals(tmp_path, changes, words):
    assert words in refusal(nemo_with_settings(tmp_path, changes))


def test_what_changes_nothing_is_accepted(tmp_path):
    changes = {
        "preprocessor.sample_rate": "${model.sample_rate}",
        "preprocessor.window_size": None,
        "preprocessor.n_window_size": 400,
        "preprocessor.log_zero_guard_value": "5.960464477539063e-08",
        "preprocessor.pad_to": 16,
        "preprocessor.nb_augmentation_prob": 0.5,
        "encoder.d_model": "${model_defaults.enc_hidden}",
        "encoder.use_pytorch_sdpa": True,
        "encoder.subsampling_conv_chunking_factor": -1,
        "encoder.stochastic_depth_drop_prob": 0.2,
        "encoder.reduction": "pooling",
        "encoder.from_a_later_release": None,
        "decoder.prednet.forget_gate_bias": 2.0,
        "joint.masking_prob": 0.5,
        "decoding.durations": [],
        "decoding.greedy": {"max_symbols_per_step": 10, "boosting_tree": {"model_path": None}},
        "tokenizer.model_path": "/training/" + re.search(r"\w+_tokenizer.model", " ".join(nemo_members()))[0],
        "optim": {"name": "adamw"},
    }
    altered = load_checkpoint(nemo_with_settings(tmp_path, changes))
    assert altered.fingerprint == load_checkpoint(NEMO_FILE).fingerprint


def test_yaml_that_is_not_plain_data_is_skipped(tmp_path):
    members = nemo_members()
    members[CONFIG] += f"train_ds: !!python/object/apply:os.mkdir ['{tmp_path}/made']\n".encode()
    members[CONFIG] += b"odd: [=, <<, 2024-13-45]\n"
    assert (
        load_checkpoint(write_tar(tmp_path / "a.nemo", members)).config == load_checkpoint(NEMO_FILE).config
    )
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("text", [b"a: [", b"[" * 100_000, b"\xff\xfe\xfd", b"words"], ids=range(4))
def test_a_damaged_config(tmp_path, text):
    assert "config" in refusal(write_tar(tmp_path / "a.nemo", nemo_members() | {CONFIG: text}))
