"""The tiny models that the fixtures are made of."""

import io
import itertools
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np
import sentencepiece

from seeding.shapes import PUBLISHED_SHAPES
from seeding.weights import seeded_weights
from tachy_engines.config import MelConfig, ModelConfig

TEXT = [
    "The morning train was late again, so we walked along the river and talked about the weather.",
    "Isn't it odd? A quick brown fox jumps over the lazy dog - twice!",
    "Where were the other boxes, and who had taken them to the station ?",
    "She said the café opens at nine , then closes when the bread is gone .",
]
LEAST_MARGIN = 1e-3
"""Between the best logit and the next, so that rounding on another device cannot change a token."""


@dataclass(frozen=True)
class Tiny:
    config: ModelConfig
    tokenizer: dict = field(default_factory=dict)
    """Options for SentencePiece's trainer."""
    hybrid: bool = False
    joint_dropout: float = 0.2
    settings: dict = field(default_factory=dict)
    """Laid over NeMo's config."""


def _shrunk(name, pieces=72, head=None, **encoder):
    config = PUBLISHED_SHAPES[name]
    small = {"layers": 2, "width": 32, "heads": 2, "feed_forward_width": 64, "subsampling_channels": 8}
    return ModelConfig(
        replace(config.encoder, **small | encoder),
        replace(config.head, blank=pieces, predictor_width=24, joint_width=24, **head or {}),
    )


_TASK_PIECES = {"user_defined_symbols": ["<|nospeech|>", "<pad>"], "control_symbols": ["<|endoftext|>"]}
PUBLISHED = {
    "parakeet-tdt-0.6b-v3": Tiny(_shrunk("parakeet-tdt-0.6b-v3"), _TASK_PIECES),
    "parakeet-tdt-0.6b-v2": Tiny(_shrunk("parakeet-tdt-0.6b-v2"), {"remove_extra_whitespaces": False}),
    "parakeet-rnnt-0.6b": Tiny(_shrunk("parakeet-rnnt-0.6b")),
    "parakeet-rnnt-1.1b": Tiny(_shrunk("parakeet-rnnt-1.1b", layers=3), {"model_type": "unigram"}),
    "parakeet-tdt_ctc-110m": Tiny(_shrunk("parakeet-tdt_ctc-110m"), hybrid=True),
    "nemotron-speech-streaming-en-0.6b": Tiny(_shrunk("nemotron-speech-streaming-en-0.6b")),
    "nemotron-3.5-asr-streaming-0.6b": Tiny(
        _shrunk("nemotron-3.5-asr-streaming-0.6b"), {"user_defined_symbols": ["<en-US>", "<de-DE>"]}
    ),
    "stt_en_fastconformer_hybrid_large_streaming_multi": Tiny(
        _shrunk("stt_en_fastconformer_hybrid_large_streaming_multi"), hybrid=True
    ),
}
FINE_TUNES = {
    "band-and-bytes": Tiny(
        _shrunk(
            "parakeet-tdt-0.6b-v2",
            pieces=330,
            head={"durations": (0, 1, 3, 6), "max_symbols": 3},
            mel=MelConfig(bands=40, normalize=True, window_size=320),
            subsampling_stages=2,
            conv_context=(5, 1),
            contexts=((9, 4),),
        ),
        {"byte_fallback": True},
        joint_dropout=0.0,
        settings={
            "preprocessor": {
                "window": "hamming",
                "preemph": None,
                "highfreq": 7000,
                "log_zero_guard_value": "eps",
            },
            "encoder": {"untie_biases": False},
            "decoding": {"durations": None},
        },
    ),
    "local-attention": Tiny(
        _shrunk("parakeet-rnnt-0.6b", layers=1, mel=MelConfig(bands=40, normalize=True), contexts=((8, 8),)),
        settings={
            "encoder": {"self_attention_model": "rel_pos_local_attn"},
            "preprocessor": {"pad_value": -3.0},
        },
    ),
    "chunked-in-training": Tiny(
        _shrunk("parakeet-tdt-0.6b-v2", head={"max_symbols": 2}, mel=MelConfig(bands=40, normalize=True)),
        settings={
            "encoder": {
                "att_context_style": "chunked_limited_with_rc",
                "att_chunk_context_size": [[70], [1, 7], [0, 2]],
                "conv_context_style": "dcc",
            }
        },
    ),
}


def train_tokenizer(tiny):
    """The rule that normalises text is left out, since its table is larger than the model."""
    model = io.BytesIO()
    options = {"model_type": "bpe", "normalization_rule_name": "identity", "bos_id": -1, "eos_id": -1}
    # A unigram model keeps only the pieces that recur.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*TEXT, *(line.lower()[4:] for line in TEXT)]),
        model_writer=model,
        vocab_size=tiny.config.head.blank,
        character_coverage=1.0,
        minloglevel=2,
        **options | tiny.tokenizer,
    )
    return model.getvalue()


def seeds(path):
    """Other ones for each fixture."""
    return itertools.count(zlib.crc32(path.name.encode()))


def tiny_weights(config, seed):
    """Rounded to bfloat16's precision, which halves their size in the repository."""
    weights = seeded_weights(config, seed)
    # Successive seeds also try stronger blanks, and TDT joints that linger on a frame.
    bias = weights["joint.out.bias"][config.head.blank :]
    bias[0] += 0.5 * (seed % 3)
    bias[1:2] += 1.0 * (seed % 2)
    return {name: tensor.astype(ml_dtypes.bfloat16).astype(np.float32) for name, tensor in weights.items()}


def telling(results, frames, max_symbols, *, capped):
    """Whether tokens vary, many frames are blank, and the cap on symbols is reached or else avoided."""
    crowds = [count for result in results for count in Counter(result["frames"]).values()]
    return (
        len({token for result in results for token in result["ids"]}) >= 15
        and all(result["ids"] for result in results[:-1])
        and 0.12 * frames < len(crowds) < 0.7 * frames
        and sum(crowds) < 2.5 * frames
        and (max(crowds) >= max_symbols) == capped
    )


class Margins:
    """A forward hook for the joint's last layer, which keeps the narrowest win that it has seen."""

    def __init__(self, blank):
        self.blank, self.least = blank, float("inf")

    def __call__(self, module, inputs, logits):
        for part in (logits[..., : self.blank + 1], logits[..., self.blank + 1 :]):
            if part.shape[-1]:
                best = part.topk(2).values
                self.least = min(self.least, (best[..., 0] - best[..., 1]).min().item())
