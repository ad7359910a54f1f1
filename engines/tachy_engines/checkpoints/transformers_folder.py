"""A folder written by transformers' save_pretrained. Defaults are those of its config classes."""

import json
from pathlib import Path
from typing import Any

from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.front_end import front_end_weights
from tachy_engines.checkpoints.section import Section, attention_heads, prompt_indices, subsampling_stages
from tachy_engines.checkpoints.tensors import Stored, read_safetensors
from tachy_engines.checkpoints.tokenizer_files import tokenizers_vocabulary
from tachy_engines.checkpoints.transformers_names import transformers_names
from tachy_engines.config import SAMPLE_RATE, ConformerConfig, HeadConfig, MelConfig, ModelConfig
from tachy_engines.errors import ModelError

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
PROCESSOR_CONFIGS = ("processor_config.json", "preprocessor_config.json")
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"

_VOCABULARY_SIZES = {
    "parakeet_tdt": 8193,
    "parakeet_rnnt": 8193,
    "nemotron_asr_streaming": 1025,
    "nemotron3_5_asr": 13088,
}


def read_transformers(folder: Path, name: str) -> Checkpoint:
    config = transformers_config(folder)
    assert isinstance(config.encoder, ConformerConfig)
    vocabulary = tokenizers_vocabulary(_required(folder / TOKENIZER).read_bytes(), config.head.blank)
    files = [_required(folder / file) for file in weight_files(folder)]
    ours = {theirs: name for name, theirs in transformers_names(config).items()}
    weights: Stored = dict(front_end_weights(config.encoder.mel))
    for file in files:
        for key, tensor in read_safetensors(file).items():
            if not key.endswith(".num_batches_tracked"):
                weights[ours.get(key, key)] = tensor
    return assemble(name, config, weights, vocabulary, files=files)


def weight_files(folder: Path) -> list[str]:
    if (folder / WEIGHTS).exists() or not (folder / WEIGHTS_INDEX).exists():
        return [WEIGHTS]
    shards = Section(_json(folder / WEIGHTS_INDEX)).get("weight_map", None)
    if not isinstance(shards, dict) or any(Path(str(shard)).name != shard for shard in shards.values()):
        raise ModelError(f"Its {WEIGHTS_INDEX} does not name files of this folder. Download it again.")
    return sorted(set(shards.values()))


def transformers_config(folder: Path) -> ModelConfig:
    """Keys that transformers ignores are ignored here too."""
    root = Section(_json(folder / CONFIG))
    kind = root.choice("model_type", _VOCABULARY_SIZES, None)
    root.fixed(hidden_act="relu")
    blank = root.count("vocab_size", _VOCABULARY_SIZES[kind]) - 1
    root.choice("blank_token_id", [blank], _VOCABULARY_SIZES[kind] - 1)
    durations = root.get("durations", [0, 1, 2, 3, 4]) if kind == "parakeet_tdt" else []
    head = HeadConfig(
        blank=blank,
        predictor_width=root.count("decoder_hidden_size", 640),
        predictor_layers=root.count("num_decoder_layers", 2, most=100),
        joint_width=root.count("decoder_hidden_size", 640),
        durations=root.whole_numbers("durations", durations, least=0),
        max_symbols=root.count("max_symbols_per_step", 10, most=1000),
    )
    return ModelConfig(_encoder(root, kind, folder), head)


def _encoder(root: Section, kind: str, folder: Path) -> ConformerConfig:
    streaming = kind.startswith("nemotron")
    encoder = root.section("encoder_config", optional=True)
    encoder.fixed(model_type="nemotron_asr_streaming_encoder" if streaming else "parakeet_encoder")
    encoder.fixed(subsampling_conv_kernel_size=3, subsampling_conv_stride=2)
    encoder.choice("hidden_act", ("silu", "swish"), "silu")
    bias = bool(encoder.get("attention_bias", True))
    encoder.choice("convolution_bias", [bias], True)
    width, kernel = encoder.count("hidden_size", 1024), encoder.count("conv_kernel_size", 9)
    processor, extractor = _processor(folder)
    prompt_count, prompts = 0, {}
    if kind == "nemotron3_5_asr":
        root.choice("prompt_intermediate_size", [2 * width], 2048)
        prompt_count = root.count("num_prompts", 128)
        prompts = prompt_indices(processor, prompt_count)
        if "auto" not in prompts:
            prompts["auto"] = root.choice("default_prompt_id", range(prompt_count), 101)
    return ConformerConfig(
        mel=_mel(extractor, encoder.count("num_mel_bins", 80, most=1024), streaming),
        layers=encoder.count("num_hidden_layers", 24, most=1000),
        width=width,
        heads=attention_heads(encoder, "num_attention_heads", 8, width),
        feed_forward_width=encoder.count("intermediate_size", 4096),
        subsampling_channels=encoder.count("subsampling_conv_channels", 256),
        linear_bias=bias,
        scale_input=bool(encoder.get("scale_input", True)),
        subsampling_stages=subsampling_stages(encoder, 8),
        causal_subsampling=streaming,
        conv_context=(kernel - 1, 0) if streaming else ((kernel - 1) // 2, (kernel - 1) // 2),
        conv_norm="layer" if streaming else "batch",
        contexts=_contexts(encoder, processor) if streaming else ((-1, -1),),
        chunked_attention=streaming,
        prompt_count=prompt_count,
        prompts=prompts,
    )


def _contexts(encoder: Section, processor: Section) -> tuple[tuple[int, int], ...]:
    key = "supported_num_lookahead_tokens"
    owner = encoder if encoder.get(key, None) else processor
    default = [encoder.get("default_num_lookahead_tokens", 13)]
    rights = encoder.whole_numbers("default_num_lookahead_tokens", default, least=0)
    rights += owner.whole_numbers(key, owner.get(key, None) or [], least=0)
    return tuple((encoder.count("sliding_window", 71) - 1, right) for right in dict.fromkeys(rights))


def _processor(folder: Path) -> tuple[Section, Section]:
    """The processor's settings and its feature extractor's, which older releases keep in a file apart."""
    nested, apart = (folder / name for name in PROCESSOR_CONFIGS)
    processor = Section(_json(nested) if nested.exists() else {})
    if processor.get("feature_extractor", None):
        return processor, processor.section("feature_extractor")
    if not apart.exists():
        raise ModelError(
            f"It has no {nested.name} that describes its features. Save the processor there too."
        )
    return processor, Section(_json(apart), "feature_extractor.")


def _mel(extractor: Section, bands: int, streaming: bool) -> MelConfig:
    kinds = ("ParakeetFeatureExtractor", "NemotronAsrStreamingFeatureExtractor")
    kind = extractor.choice("feature_extractor_type", kinds, kinds[streaming])
    extractor.fixed(sampling_rate=SAMPLE_RATE)
    extractor.choice("feature_size", [bands], 80)
    fft_size = extractor.choice("n_fft", (256, 512, 1024, 2048), 512)
    return MelConfig(
        bands=bands,
        normalize=kind == "ParakeetFeatureExtractor",
        fft_size=fft_size,
        window_size=extractor.count("win_length", 400, most=fft_size),
        hop=extractor.count("hop_length", 160),
        preemphasis=0.0
        if extractor.get("preemphasis", 0.97) is None
        else extractor.number("preemphasis", 0.97),
    )


def _required(path: Path) -> Path:
    if not path.is_file():
        raise ModelError(
            f"It has no {path.name}. Save both the model and its processor with save_pretrained."
        )
    return path


def _json(path: Path) -> Any:
    try:
        return json.loads(_required(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelError(f"Its {path.name} is not valid JSON ({error}). Download it again.") from None
