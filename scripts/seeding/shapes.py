"""The shapes of NVIDIA's published models, to seed. A real checkpoint is read from its own config."""

from dataclasses import replace

from tachy_engines.config import ConformerConfig, HeadConfig, MelConfig, ModelConfig

_XL = ConformerConfig(
    mel=MelConfig(bands=128, normalize=True),
    layers=24,
    width=1024,
    heads=8,
    feed_forward_width=4096,
    subsampling_channels=256,
    linear_bias=False,
    scale_input=False,
)
_OLDER_XL = replace(_XL, mel=MelConfig(bands=80, normalize=True), linear_bias=True, scale_input=True)
_LARGE = replace(_OLDER_XL, layers=17, width=512, feed_forward_width=2048)
_RNNT = HeadConfig(blank=1024, predictor_width=640, predictor_layers=2, joint_width=640)
_TDT = replace(_RNNT, durations=(0, 1, 2, 3, 4))


def _streaming(encoder: ConformerConfig, left: int, rights: tuple[int, ...]) -> ConformerConfig:
    return replace(
        encoder,
        mel=replace(encoder.mel, normalize=False),
        causal_subsampling=True,
        conv_context=(8, 0),
        conv_norm="layer",
        contexts=tuple((left, right) for right in rights),
        chunked_attention=True,
    )


PUBLISHED_SHAPES = {
    "parakeet-tdt-0.6b-v3": ModelConfig(_XL, replace(_TDT, blank=8192)),
    "parakeet-tdt-0.6b-v2": ModelConfig(_XL, _TDT),
    "parakeet-rnnt-0.6b": ModelConfig(_OLDER_XL, _RNNT),
    "parakeet-rnnt-1.1b": ModelConfig(replace(_OLDER_XL, layers=42), _RNNT),
    "parakeet-tdt_ctc-110m": ModelConfig(
        replace(_LARGE, scale_input=False), replace(_TDT, predictor_layers=1)
    ),
    "nemotron-speech-streaming-en-0.6b": ModelConfig(_streaming(_XL, 70, (13, 6, 1, 0)), _RNNT),
    "nemotron-3.5-asr-streaming-0.6b": ModelConfig(
        replace(
            _streaming(_XL, 56, (3, 0, 6, 13)), prompt_count=128, prompts={"en-US": 0, "en": 0, "auto": 101}
        ),
        replace(_RNNT, blank=13087),
    ),
    "stt_en_fastconformer_hybrid_large_streaming_multi": ModelConfig(
        _streaming(_LARGE, 70, (13, 6, 1, 0)), replace(_RNNT, predictor_layers=1)
    ),
}
