"""A model as transformers describes and stores it."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tachy_engines.checkpoints.transformers_names import transformers_names

ARCHITECTURES = {
    "parakeet_tdt": "ParakeetForTDT",
    "parakeet_rnnt": "ParakeetForRNNT",
    "nemotron_asr_streaming": "NemotronAsrStreamingForRNNT",
    "nemotron3_5_asr": "Nemotron3_5AsrForRNNT",
}


def transformers_settings(config):
    encoder, head = config.encoder, config.head
    settings = {
        "model_type": "parakeet_rnnt",
        "vocab_size": head.blank + 1,
        "blank_token_id": head.blank,
        "decoder_start_token_id": head.blank,
        "decoder_hidden_size": head.predictor_width,
        "num_decoder_layers": head.predictor_layers,
        "max_symbols_per_step": head.max_symbols,
        "encoder_config": {
            "hidden_size": encoder.width,
            "num_hidden_layers": encoder.layers,
            "num_attention_heads": encoder.heads,
            "intermediate_size": encoder.feed_forward_width,
            "attention_bias": encoder.linear_bias,
            "convolution_bias": encoder.linear_bias,
            "subsampling_conv_channels": encoder.subsampling_channels,
            "num_mel_bins": encoder.mel.bands,
            "scale_input": encoder.scale_input,
        },
    }
    if head.durations:
        settings |= {"model_type": "parakeet_tdt", "durations": list(head.durations)}
    if encoder.chunked_attention:
        settings["model_type"] = "nemotron_asr_streaming"
        settings["encoder_config"] |= {
            "sliding_window": encoder.contexts[0][0] + 1,
            "default_num_lookahead_tokens": encoder.contexts[0][1],
            "supported_num_lookahead_tokens": [right for _, right in encoder.contexts],
        }
    if encoder.prompt_count:
        settings["model_type"] = "nemotron3_5_asr"
        settings |= {"num_prompts": encoder.prompt_count, "prompt_intermediate_size": 2 * encoder.width}
    return settings | {"architectures": [ARCHITECTURES[settings["model_type"]]]}


def transformers_state(config, weights):
    state = {theirs: weights[ours] for ours, theirs in transformers_names(config).items()}
    counters = [
        name.replace("running_mean", "num_batches_tracked") for name in state if "running_mean" in name
    ]
    return state | {name: np.array(1) for name in counters}


def write_transformers(config, weights, pieces, folder):
    """Without transformers."""
    encoder = config.encoder
    family = "NemotronAsrStreaming" if encoder.chunked_attention else "Parakeet"
    extractor = {"feature_extractor_type": f"{family}FeatureExtractor", "feature_size": encoder.mel.bands}
    processor = {"processor_class": f"{family}Processor", "feature_extractor": extractor}
    if encoder.prompt_count:
        processor |= {"processor_class": "Nemotron3_5AsrProcessor", "prompt_dictionary": encoder.prompts}
    tokenizer = Tokenizer(
        models.Unigram([(piece, -1.0) for piece in [*pieces[:-1], "<unk>"]], len(pieces) - 1)
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(["<blank>"])

    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(transformers_settings(config), indent=1))
    (folder / "processor_config.json").write_text(json.dumps(processor, indent=1))
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file(transformers_state(config, weights), folder / "model.safetensors", {"format": "pt"})
