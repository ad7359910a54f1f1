"""NeMo's model_config.yaml. Defaults are those of the constructors in NeMo 3.0."""

import re
from typing import Any

import numpy as np
import yaml

from tachy_engines.checkpoints.section import Section, attention_heads, prompt_indices, subsampling_stages
from tachy_engines.config import SAMPLE_RATE, ConformerConfig, HeadConfig, MelConfig, ModelConfig
from tachy_engines.errors import ModelError

# These act in training only, on speed only, or through tensors that the checkpoint stores.
_HARMLESS_IN_PREPROCESSOR = """window lowfreq highfreq mel_norm dither pad_to pad_value rng
    nb_augmentation_prob nb_max_freq stft_exact_pad stft_conv use_torchaudio"""
_HARMLESS_IN_ENCODER = """feat_in subsampling_conv_chunking_factor reduction_position att_context_probs
    untie_biases pos_emb_max_len dropout dropout_pre_encoder dropout_emb dropout_att
    stochastic_depth_drop_prob stochastic_depth_mode stochastic_depth_start_layer global_tokens_spacing
    global_attn_separate use_pytorch_sdpa use_pytorch_sdpa_backends sync_max_audio_length
    conv_context_style att_chunk_context_size"""
_HARMLESS_IN_DECODER = "vocab_size random_state_sampling"
_HARMLESS_IN_JOINT = """num_classes num_extra_outputs vocabulary log_softmax preserve_memory fuse_loss_wer
    fused_batch_size experimental_fuse_loss_wer masking_prob"""
_NAMED_GUARDS = {"tiny": float(np.finfo(np.float32).tiny), "eps": float(np.finfo(np.float32).eps)}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads what is not plain data, such as the path of a training set, as null."""


_Loader.add_constructor(None, lambda loader, node: None)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_nemo_yaml(text: bytes) -> Section:
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):  # Composing recurses in C, where too much depth is fatal.
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > 100:
                raise ValueError("it is nested too deeply")
        root = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise ModelError(f"Its model_config.yaml cannot be read: {error}") from None
    if isinstance(root, dict) and isinstance(root.get("model"), dict):
        root = root["model"]

    def resolve(value: Any, hops: int = 8) -> Any:
        """OmegaConf's ${a.b}, which NeMo usually resolves before it saves."""
        reference = isinstance(value, str) and re.fullmatch(r"\$\{(?:model\.)?([\w.]+)\}", value)
        if not reference or not hops:
            return value
        target = root
        for key in reference[1].split("."):
            if not isinstance(target, dict) or key not in target:
                return value
            target = target[key]
        return resolve(target, hops - 1)

    return Section(root, resolve=resolve)


def check_transducer(root: Section) -> None:
    if root.get("joint", None) is None:
        kind = str(root.get("target", "another kind of model")).rpartition(".")[2]
        raise ModelError(f"It is {kind}, which has no transducer head. Use an RNN-T, TDT or hybrid model.")


def tokenizer_name(root: Section) -> str:
    tokenizer = root.section("tokenizer")
    if str(tokenizer.get("type")).lower() != "bpe":
        tokenizer.refuse("type", "'bpe', which is one SentencePiece model")
    tokenizer.fixed(custom_tokenizer=None, special_tokens=None)
    return re.split(r"[:/\\]", str(tokenizer.get("model_path", None) or "tokenizer.model"))[-1]


def nemo_config(root: Section, pieces: int) -> ModelConfig:
    """As in NeMo, the tokenizer decides the size of the vocabulary."""
    return ModelConfig(_encoder(root), _head(root, pieces))


def _module(root: Section, key: str, implemented: str) -> Section:
    module = root.section(key)
    target = "cls" if module.get("cls", None) else "_target_"
    if str(module.get(target)).rpartition(".")[2] != implemented:
        module.refuse(target, implemented)
    return module


def _mel(root: Section) -> MelConfig:
    mel = _module(root, "preprocessor", "AudioToMelSpectrogramPreprocessor")
    mel.fixed(sample_rate=SAMPLE_RATE, log=True, log_zero_guard_type="add", frame_splicing=1)
    mel.fixed(exact_pad=False, mag_power=2.0)

    def samples(key: str, default: float) -> int:
        if mel.get(key, default):
            mel.choice(f"n_{key}", (None, 0), None)
            if not 0.001 <= mel.number(key, default) <= 1:
                mel.refuse(key, "0.001 to 1 seconds")
            return int(mel.number(key, default) * SAMPLE_RATE)
        return mel.count(f"n_{key}")

    window = samples("window_size", 0.02)
    fft_size = mel.count("n_fft") if mel.get("n_fft", None) else 1 << (window - 1).bit_length()
    if fft_size < window or fft_size % 2:
        mel.refuse("n_fft", "an even size that holds the window")
    guard = _NAMED_GUARDS.get(str(mel.get("log_zero_guard_value", None)))
    normalize = mel.choice("normalize", ("per_feature", "NA", "None", "none", "", None, False), "per_feature")
    config = MelConfig(
        bands=mel.count("features", 64),
        normalize=normalize == "per_feature",
        fft_size=fft_size,
        window_size=window,
        hop=samples("window_stride", 0.01),
        preemphasis=0.0 if mel.get("preemph", 0.97) is None else mel.number("preemph", 0.97),
        log_guard=guard or mel.number("log_zero_guard_value", 2.0**-24),
    )
    mel.refuse_the_rest(_HARMLESS_IN_PREPROCESSOR)
    return config


def _encoder(root: Section) -> ConformerConfig:
    encoder = _module(root, "encoder", "ConformerEncoder")
    width = encoder.count("d_model")
    encoder.choice("subsampling", ["dw_striding"], "striding")
    encoder.choice("feat_out", (-1, 0, width), -1)
    encoder.fixed(global_tokens=0)
    if encoder.get("reduction_factor", 1) != 1:
        encoder.fixed(reduction=None)
    encoder.get("reduction", None)
    contexts, chunked = _attention(encoder)
    defaults = root.section("model_defaults", optional=True)
    prompted = defaults.get("initialize_prompt_feature", False)
    prompt_count = defaults.count("num_prompts", 128) if prompted else 0
    as_wide = encoder.get("subsampling_conv_channels", -1) == -1
    norm = encoder.choice("conv_norm_type", ("batch_norm", "layer_norm"), "batch_norm")
    config = ConformerConfig(
        mel=_mel(root),
        layers=encoder.count("n_layers", most=1000),
        width=width,
        heads=attention_heads(encoder, "n_heads", 4, width),
        feed_forward_width=width * encoder.count("ff_expansion_factor", 4),
        subsampling_channels=width if as_wide else encoder.count("subsampling_conv_channels"),
        linear_bias=bool(encoder.get("use_bias", True)),
        scale_input=bool(encoder.get("xscaling", True)),
        subsampling_stages=subsampling_stages(encoder, 4),
        causal_subsampling=bool(encoder.get("causal_downsampling", False)),
        conv_context=_conv_context(encoder),
        conv_norm="batch" if norm == "batch_norm" else "layer",
        contexts=contexts,
        chunked_attention=chunked,
        prompt_count=prompt_count,
        prompts=prompt_indices(defaults, prompt_count) if prompted else {},
    )
    encoder.refuse_the_rest(_HARMLESS_IN_ENCODER)
    return config


def _attention(encoder: Section) -> tuple[tuple[tuple[int, int], ...], bool]:
    """The contexts, and whether they are chunked."""
    kind = encoder.choice("self_attention_model", ("rel_pos", "rel_pos_local_attn"), "rel_pos")
    style = encoder.choice(
        "att_context_style", ("regular", "chunked_limited", "chunked_limited_with_rc"), "regular"
    )
    sizes = encoder.get("att_context_size", None) or [-1, -1]
    if style == "chunked_limited_with_rc" and kind == "rel_pos":  # NeMo limits it in training only.
        return ((-1, -1),), False
    listed = sizes if isinstance(sizes, list) and isinstance(sizes[0], list) else [sizes]
    contexts = tuple(_pair(encoder, "att_context_size", size, least=-1) for size in listed)
    left, right = contexts[0]
    if kind == "rel_pos_local_attn":
        # A thriftier way to compute a band, which departs from one if its sides differ.
        if left != right or left < 1:
            encoder.refuse("att_context_size", "equal limits on both sides with rel_pos_local_attn")
        return contexts[:1], False
    if style == "regular":
        return contexts, False
    if right == -1:  # One endless chunk, which NeMo treats as a band.
        return contexts[:1], False
    return tuple(context for context in contexts if context[1] >= 0), True


def _conv_context(encoder: Section) -> tuple[int, int]:
    kernel = encoder.count("conv_kernel_size", 31)
    context = encoder.get("conv_context_size", None)
    if context == "causal":
        return kernel - 1, 0
    return _pair(encoder, "conv_context_size", context or [(kernel - 1) // 2] * 2, least=0)


def _pair(section: Section, key: str, values: Any, least: int) -> tuple[int, int]:
    pair = section.whole_numbers(key, values, least=least)
    if len(pair) != 2:
        section.refuse(key, "[left, right]")
    return pair[0], pair[1]


def _head(root: Section, pieces: int) -> HeadConfig:
    decoder = _module(root, "decoder", "RNNTDecoder")
    decoder.fixed(normalization_mode=None, blank_as_pad=True)
    predictor = decoder.section("prednet")
    predictor.choice("rnn_hidden_size", (-1, 0, predictor.count("pred_hidden")), -1)
    decoder.refuse_the_rest(_HARMLESS_IN_DECODER)
    joint = _module(root, "joint", "RNNTJoint")
    network = joint.section("jointnet")
    network.fixed(activation="relu")
    joint.refuse_the_rest(_HARMLESS_IN_JOINT)
    decoding = root.section("decoding", optional=True)
    return HeadConfig(
        blank=pieces,
        predictor_width=predictor.count("pred_hidden"),
        predictor_layers=predictor.count("pred_rnn_layers", most=100),
        joint_width=network.count("joint_hidden"),
        durations=_durations(root.section("loss", optional=True), decoding),
        max_symbols=_max_symbols(decoding),
    )


def _durations(loss: Section, decoding: Section) -> tuple[int, ...]:
    """The loss overrules the decoding section, which NeMo rewrites when a vocabulary changes."""
    name = loss.get("loss_name", "default")
    if name == "multiblank_rnnt":
        loss.refuse("loss_name", "RNN-T and TDT")
    decoding.choice("big_blank_durations", (None, []), None)
    owner = loss.section("tdt_kwargs") if name == "tdt" else decoding
    return owner.whole_numbers("durations", owner.get("durations", None) or [], least=0)


def _max_symbols(decoding: Section) -> int:
    decoding.choice("strategy", ("greedy", "greedy_batch"), "greedy_batch")
    greedy = decoding.section("greedy", optional=True)
    if greedy.get("ngram_lm_alpha", 0):
        greedy.fixed(ngram_lm_model=None)
    if greedy.get("boosting_tree_alpha", 0):
        tree = greedy.section("boosting_tree", optional=True)
        tree.fixed(model_path=None, key_phrases_file=None, key_phrases_list=None, key_phrase_items_list=None)
    caps = [
        greedy.count(key, most=1000)
        for key in ("max_symbols", "max_symbols_per_step")
        if greedy.get(key, None)
    ]
    return caps[0] if caps else 10
