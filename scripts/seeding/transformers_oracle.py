"""Folders that transformers writes, and what transformers computes from them."""

import tempfile

import torch
import transformers
from transformers.convert_slow_tokenizer import ParakeetConverter

from seeding.tiny import LEAST_MARGIN, Margins, seeds, telling, tiny_weights, train_tokenizer
from seeding.transformers_format import transformers_settings, transformers_state
from tachy_engines.checkpoints import load_checkpoint


def write_tiny(tiny, clips, nemo_file, folder, *, shard):
    """Have transformers save a model with the weights of NeMo's fixture."""
    config = tiny.config
    settings = transformers_settings(config)
    model_class = getattr(transformers, settings["architectures"][0])
    model = model_class(transformers.AutoConfig.for_model(**settings)).eval()
    processor = _processor(tiny)

    def load(weights):
        state = transformers_state(config, weights)
        model.load_state_dict({name: torch.tensor(tensor) for name, tensor in state.items()})

    if config.head.durations:
        # transformers, unlike NeMo, puts no cap on a TDT model's symbols, so this one must not reach it.
        for seed in seeds(folder):
            load(tiny_weights(config, seed))
            if _is_telling(model, processor.feature_extractor, config, clips):
                break
    else:
        load(load_checkpoint(nemo_file).weights)
    model.save_pretrained(folder, max_shard_size="100KB" if shard else "1GB")
    processor.save_pretrained(folder)


def _is_telling(model, extractor, config, clips):
    margins, results = Margins(config.head.blank), []
    with model.joint.head.register_forward_hook(margins):
        for samples in reversed(clips.values()):
            results.insert(0, run(model, extractor, samples)[2])
            if len(results[0]["ids"]) > 2 * config.encoder.frames(len(samples)):
                return False
    frames = sum(config.encoder.frames(len(samples)) for samples in clips.values())
    return telling(results, frames, config.head.max_symbols, capped=False) and margins.least > LEAST_MARGIN


def _processor(tiny):
    encoder = tiny.config.encoder
    with tempfile.NamedTemporaryFile() as file:
        file.write(train_tokenizer(tiny))
        file.flush()
        converted = ParakeetConverter(file.name).converted()
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=converted, unk_token="<unk>")
    tokenizer.add_special_tokens({"extra_special_tokens": ["<blank>"]})
    if not encoder.chunked_attention:
        extractor = transformers.ParakeetFeatureExtractor(feature_size=encoder.mel.bands)
        return transformers.ParakeetProcessor(extractor, tokenizer)
    extractor = transformers.NemotronAsrStreamingFeatureExtractor(feature_size=encoder.mel.bands)
    if encoder.prompt_count:
        return transformers.Nemotron3_5AsrProcessor(extractor, tokenizer, prompt_dictionary=encoder.prompts)
    return transformers.NemotronAsrStreamingProcessor(extractor, tokenizer)


def restore(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    model = getattr(transformers, config.architectures[0]).from_pretrained(folder).eval()
    return model, transformers.AutoFeatureExtractor.from_pretrained(folder)


def run(model, extractor, samples):
    """The valid frames of the features and of what `joint.enc` reads, and the tokens."""
    inputs = extractor(samples, sampling_rate=16000, return_tensors="pt")
    count = int(inputs["attention_mask"].sum())
    inputs = {name: tensor[:, :count] for name, tensor in inputs.items()}
    seen = []
    with model.encoder_projector.register_forward_pre_hook(lambda _, read: seen.append(read[0][0])):
        blank = model.config.blank_token_id
        durations = [blank + 1 + index for index in range(len(getattr(model.config, "durations", ())))]
        output = model.generate(
            **inputs,
            suppress_tokens=durations or None,
            decoder_start_token_id=blank,
            max_new_tokens=2 * count,
        )
    ids, advances = output.sequences[0, 1:], output.durations[0, 1:]
    frames, emitted = advances.cumsum(0) - advances, ids != blank
    return (
        inputs["input_features"][0],
        seen[0],
        {"ids": ids[emitted].tolist(), "frames": frames[emitted].tolist()},
    )
