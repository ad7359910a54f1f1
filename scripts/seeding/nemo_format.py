"""A model as NeMo describes and stores it."""

import io
import tarfile
import tempfile
from pathlib import Path

import torch
import yaml
from sentencepiece import sentencepiece_model_pb2

_MODULES = "nemo.collections.asr.modules."


def nemo_settings(config, joint_dropout=0.2):
    """Like the published configs, it leaves out some keys that are at NeMo's default."""
    encoder, head = config.encoder, config.head
    contexts = [list(context) for context in encoder.contexts]
    settings = {
        "sample_rate": 16000,
        "model_defaults": {"enc_hidden": encoder.width, "pred_hidden": head.predictor_width},
        "preprocessor": {
            "_target_": _MODULES + "AudioToMelSpectrogramPreprocessor",
            "sample_rate": 16000,
            "normalize": "per_feature" if encoder.mel.normalize else "NA",
            "window_size": encoder.mel.window_size / 16000,
            "features": encoder.mel.bands,
            "dither": 1e-5,
            "pad_to": 0,
        },
        "encoder": {
            "_target_": _MODULES + "ConformerEncoder",
            "feat_in": encoder.mel.bands,
            "n_layers": encoder.layers,
            "d_model": encoder.width,
            "n_heads": encoder.heads,
            "ff_expansion_factor": encoder.feed_forward_width // encoder.width,
            "subsampling": "dw_striding",
            "subsampling_factor": 1 << encoder.subsampling_stages,
            "subsampling_conv_channels": encoder.subsampling_channels,
            "causal_downsampling": encoder.causal_subsampling,
            "att_context_size": contexts if len(contexts) > 1 else contexts[0],
            "att_context_style": "chunked_limited" if encoder.chunked_attention else "regular",
            "conv_kernel_size": sum(encoder.conv_context) + 1,
            "conv_norm_type": f"{encoder.conv_norm}_norm",
            "conv_context_size": _conv_context(*encoder.conv_context),
        },
        "decoder": {
            "_target_": _MODULES + "RNNTDecoder",
            "prednet": {"pred_hidden": head.predictor_width, "pred_rnn_layers": head.predictor_layers},
        },
        "joint": {
            "_target_": _MODULES + "RNNTJoint",
            "jointnet": {"joint_hidden": head.joint_width, "activation": "relu", "dropout": joint_dropout},
        },
        "decoding": {"strategy": "greedy_batch", "greedy": {"max_symbols": head.max_symbols}},
        "target": "nemo.collections.asr.models.rnnt_bpe_models.EncDecRNNTBPEModel",
    }
    if not encoder.linear_bias:
        settings["encoder"]["use_bias"] = False
    if not encoder.scale_input:
        settings["encoder"]["xscaling"] = False
    if head.durations:
        settings["joint"]["num_extra_outputs"] = len(head.durations)
        settings["decoding"] |= {"model_type": "tdt", "durations": list(head.durations)}
        settings["loss"] = {"loss_name": "tdt", "tdt_kwargs": {"durations": list(head.durations)}}
    if encoder.prompt_count:
        settings["model_defaults"] |= {
            "initialize_prompt_feature": True,
            "num_prompts": encoder.prompt_count,
            "prompt_dictionary": encoder.prompts,
        }
        settings["target"] = "nemo.collections.asr.models.rnnt_bpe_models_prompt.EncDecRNNTBPEModelWithPrompt"
    return settings


def _conv_context(before, after):
    return None if before == after else [before, after] if after else "causal"


def nemo_state(weights, joint_dropout=0.2):
    last_layer = f"joint.joint_net.{2 if joint_dropout else 1}."
    state = {name.replace("joint.out.", last_layer): torch.from_numpy(w) for name, w in weights.items()}
    counters = [
        name.replace("running_mean", "num_batches_tracked") for name in state if "running_mean" in name
    ]
    return state | {name: torch.tensor(1) for name in counters}


def write_nemo(config, weights, pieces, path):
    """Without NeMo."""
    settings = nemo_settings(config)
    files = {"model_path": "nemo:tokenizer.model", "vocab_path": "nemo:vocab.txt"}
    settings["tokenizer"] = {"dir": "", "type": "bpe", **files}
    small = {
        "model_config.yaml": yaml.safe_dump(settings).encode(),
        "tokenizer.model": _sentencepiece_model(pieces),
        "vocab.txt": "\n".join(pieces).encode(),
    }
    with tarfile.open(path, "w") as tar, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        for name, content in small.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        stored = Path(scratch) / "model_weights.ckpt"
        torch.save(nemo_state(weights), stored)
        tar.add(stored, f"./{stored.name}")


def _sentencepiece_model(pieces):
    """The last piece stands for the unknown, which SentencePiece insists on."""
    model = sentencepiece_model_pb2.ModelProto()
    for piece in pieces[:-1]:
        model.pieces.add(piece=piece, score=-1.0)
    model.pieces.add(piece="<unk>", type=model.SentencePiece.UNKNOWN)
    return model.SerializeToString()
