"""What transformers calls each weight."""

import re

from tachy_engines.checkpoints.layout import MEL_BANK, WINDOW, weight_shapes
from tachy_engines.config import ConformerConfig, ModelConfig

_RENAMED = {
    "encoder.pre_encode.out.": "encoder.subsampling.linear.",
    "encoder.pre_encode.conv.": "encoder.subsampling.layers.",
    ".conv.batch_norm.": ".conv.norm.",
    ".pos_bias_": ".bias_",
    ".linear_q.": ".q_proj.",
    ".linear_k.": ".k_proj.",
    ".linear_v.": ".v_proj.",
    ".linear_out.": ".o_proj.",
    ".linear_pos.": ".relative_k_proj.",
    "prompt_kernel.0.": "prompt_projector.linear_1.",
    "prompt_kernel.2.": "prompt_projector.linear_2.",
    "decoder.prediction.embed.": "decoder.embedding.",
    "decoder.prediction.dec_rnn.": "decoder.",
    "joint.pred.": "decoder.decoder_projector.",
    "joint.enc.": "encoder_projector.",
    "joint.out.": "joint.head.",
}


def transformers_names(config: ModelConfig) -> dict[str, str]:
    """From tachy's name to transformers', for every weight that transformers stores."""
    causal = isinstance(config.encoder, ConformerConfig) and config.encoder.causal_subsampling
    return {name: _renamed(name, causal) for name in weight_shapes(config) if name not in (WINDOW, MEL_BANK)}


def _renamed(name: str, causal: bool) -> str:
    if causal and (conv := re.fullmatch(r"encoder\.pre_encode\.conv\.(\d+)\.(\w+)", name)):
        index = int(conv[1])
        kind = "depthwise" if index % 3 else "pointwise"
        layer = f"layers.{(index - 2) // 3}.{kind}_conv" if index else "conv_in"
        return f"encoder.subsampling.{layer}.{conv[2]}"
    for ours, theirs in _RENAMED.items():
        name = name.replace(ours, theirs)
    return name
