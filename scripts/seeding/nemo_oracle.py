"""Checkpoints that NeMo writes, and what NeMo computes from them."""

import random
import tempfile
from pathlib import Path

import torch
from hydra.utils import get_class
from nemo.collections.asr.models import ASRModel
from nemo.collections.asr.parts.utils.streaming_utils import CacheAwareStreamingAudioBuffer
from omegaconf import OmegaConf, open_dict

from seeding.nemo_format import nemo_settings, nemo_state
from seeding.tiny import LEAST_MARGIN, TEXT, Margins, seeds, telling, tiny_weights, train_tokenizer

_HYBRID = {
    "target": "nemo.collections.asr.models.hybrid_rnnt_ctc_bpe_models.EncDecHybridRNNTCTCBPEModel",
    "aux_ctc": {
        "decoder": {
            "_target_": "nemo.collections.asr.modules.ConvASRDecoder",
            "feat_in": 32,
            "num_classes": -1,
        },
        "decoding": {"strategy": "greedy"},
    },
}


def write_tiny(tiny, clips, path):
    """Try seeds until the tokens are telling, and have NeMo save that model."""
    config = tiny.config
    settings = OmegaConf.merge(
        nemo_settings(config, tiny.joint_dropout), _HYBRID if tiny.hybrid else {}, tiny.settings
    )
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "tokenizer.model").write_bytes(train_tokenizer(tiny))
        (Path(folder) / "vocab.txt").touch()
        settings.tokenizer = {"dir": folder, "type": "bpe"}
        torch.manual_seed(0)
        model = get_class(settings.target)(settings).eval()
        own = {
            name: t
            for name, t in model.state_dict().items()
            if name.startswith(("preprocessor", "ctc_decoder"))
        }
        for seed in seeds(path):
            model.load_state_dict(nemo_state(tiny_weights(config, seed), tiny.joint_dropout) | own)
            if _is_telling(model, config, clips):
                model.save_to(str(path))
                return


def _is_telling(model, config, clips):
    margins = Margins(config.head.blank)
    with model.joint.joint_net[-1].register_forward_hook(margins):
        results = [decode(model, encode(model, samples)[1]) for samples in clips.values()]
        frames = sum(config.encoder.frames(len(samples)) for samples in clips.values())
        if not telling(results, frames, config.head.max_symbols, capped=True):
            return False
        if margins.least <= LEAST_MARGIN or (config.encoder.chunked_attention and not streams(model, clips)):
            return False
    return margins.least > LEAST_MARGIN


def restore(path):
    model = ASRModel.restore_from(str(path), map_location="cpu").eval()
    with open_dict(model.cfg.decoding) as decoding:
        decoding.tdt_include_token_duration = True
        decoding.strip_lang_tags = hasattr(model, "prompt_kernel")
    model.change_decoding_strategy(decoding, verbose=False)
    return model


def prompt(model):
    return model.cfg.model_defaults.prompt_dictionary["auto"] if hasattr(model, "prompt_kernel") else 0


def encode(model, samples):
    """The valid frames of the features and of the encoder's output, time first."""
    features, count = model.preprocessor(
        input_signal=torch.tensor(samples)[None], length=torch.tensor([len(samples)])
    )
    extra = {"prompt_indices": torch.tensor([prompt(model)])} if hasattr(model, "prompt_kernel") else {}
    encoded, length = model(processed_signal=features, processed_signal_length=count, **extra)
    return features[0, :, : count[0]].T, encoded[0, :, : length[0]].T


def decode(model, encoded):
    (hypothesis,) = model.decoding.rnnt_decoder_predictions_tensor(
        encoded.T[None], torch.tensor([len(encoded)]), return_hypotheses=True
    )
    result = {
        "ids": _listed(hypothesis.y_sequence),
        "frames": _listed(hypothesis.timestamp),
        "text": hypothesis.text,
    }
    if model.joint.num_extra_outputs and hypothesis.token_duration is not None:
        result["spans"] = _listed(hypothesis.token_duration)
    return result


def streams(model, clips):
    """At each chunk size, what NeMo's own streaming loop gives for the longest clip.

    None if that is not what its whole-file pass gives. With chunks of one frame the loop puts zero features
    before the second chunk, where the whole-file pass pads each convolution, and that can tip a close call.
    """
    name = max(clips, key=lambda name: len(clips[name]))
    # The loop drops a last chunk of under 8 mel frames, so the clip is cut where there is none.
    samples = clips[name][: (len(clips[name]) // 1280 - 1) * 1280 + 160]
    if hasattr(model, "prompt_kernel"):
        model.set_inference_prompt("auto")
    results, agree = {}, True
    for context in reversed(model.encoder.att_context_size_all):  # Ends at the default.
        model.encoder.set_default_att_context_size(context)
        features, encoded = encode(model, samples)
        whole = decode(model, encoded)
        agree &= _stream(model, features) == whole["ids"]
        results[(context[1] + 1) * 80] = {"clip": name, "samples": len(samples)} | whole
    return results if agree else None


def _stream(model, features):
    buffer = CacheAwareStreamingAudioBuffer(model)
    buffer.append_processed_signal(features.T[None])
    channel, time, filled = model.encoder.get_initial_cache_state(batch_size=1)
    hypotheses = None
    for step, (chunk, length) in enumerate(buffer):
        _, _, channel, time, filled, hypotheses = model.conformer_stream_step(
            processed_signal=chunk,
            processed_signal_length=length,
            cache_last_channel=channel,
            cache_last_time=time,
            cache_last_channel_len=filled,
            keep_all_outputs=buffer.is_buffer_empty(),
            previous_hypotheses=hypotheses,
            drop_extra_pre_encoded=model.encoder.streaming_cfg.drop_extra_pre_encoded if step else 0,
        )
    return _listed(hypotheses[0].y_sequence)


def spelling(model):
    """NeMo's text for random tokens, and its tokens for some text."""
    generator, size = random.Random(0), model.tokenizer.vocab_size
    # The first pieces are the special ones.
    runs = [
        [generator.randrange(generator.choice((8, size, size))) for _ in range(n % 12)] for n in range(48)
    ]
    return {
        "decoded": [[ids, model.decoding.decode_tokens_to_str_with_strip_punctuation(ids)] for ids in runs],
        "encoded": [[text, model.tokenizer.text_to_ids(text)] for text in (TEXT[1], TEXT[3], "Zürich 東京")],
    }


def _listed(values):
    return [int(value) for value in values]
