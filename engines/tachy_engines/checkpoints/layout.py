"""The name and shape of every weight that a config calls for."""

from collections.abc import Iterable, Mapping

from tachy_engines.config import ConformerConfig, HeadConfig, ModelConfig, Wav2Vec2Config
from tachy_engines.errors import ModelError

Shapes = dict[str, tuple[int, ...]]

WINDOW = "preprocessor.featurizer.window"
MEL_BANK = "preprocessor.featurizer.fb"
EMBEDDING = "decoder.prediction.embed.weight"


def weight_shapes(config: ModelConfig) -> Shapes:
    encoder = config.encoder
    if isinstance(encoder, ConformerConfig):
        return _conformer(encoder) | _head(config.head, encoder.width)
    return _wav2vec2(encoder) | _adapter(encoder) | _head(config.head, encoder.adapter_width)


def check_shapes(config: ModelConfig, found: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse weights that are missing, left over or of another shape than the config says."""
    expected = weight_shapes(config)
    faults = {
        "missing": [name for name in expected if name not in found],
        "left over": [name for name in found if name not in expected],
        "of the wrong shape": [
            f"{name} is {list(found[name])}, not {list(shape)}"
            for name, shape in expected.items()
            if found.get(name, shape) != shape
        ],
    }
    if report := [f"Weights {fault}: {_some(names)}." for fault, names in faults.items() if names]:
        raise ModelError(f"Its weights do not fit its config. {' '.join(report)}")


def _some(names: Iterable[str], shown: int = 6) -> str:
    names = list(names)
    return "; ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")


def _layer(name: str, *shape: int, bias: bool = True) -> Shapes:
    """A linear layer, a convolution or a norm."""
    return {f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {})


def _conformer(config: ConformerConfig) -> Shapes:
    mel, width, channels = config.mel, config.width, config.subsampling_channels
    shapes: Shapes = {WINDOW: (mel.window_size,), MEL_BANK: (1, mel.bands, mel.fft_size // 2 + 1)}
    shapes |= _layer("encoder.pre_encode.conv.0", channels, 1, 3, 3)
    for stage in range(1, config.subsampling_stages):
        shapes |= _layer(f"encoder.pre_encode.conv.{3 * stage - 1}", channels, 1, 3, 3)
        shapes |= _layer(f"encoder.pre_encode.conv.{3 * stage}", channels, channels, 1, 1)
    # The mel axis shrinks as time does.
    shapes |= _layer("encoder.pre_encode.out", width, channels * config.frames(mel.bands * mel.hop))
    block = _conformer_block(config)
    for index in range(config.layers):
        shapes |= {f"encoder.layers.{index}.{name}": shape for name, shape in block.items()}
    if config.prompt_count:
        shapes |= _layer("prompt_kernel.0", 2 * width, width + config.prompt_count)
        shapes |= _layer("prompt_kernel.2", width, 2 * width)
    return shapes


def _conformer_block(config: ConformerConfig) -> Shapes:
    width, bias = config.width, config.linear_bias
    shapes: Shapes = {}
    for part in ("feed_forward1", "self_att", "conv", "feed_forward2", "out"):
        shapes |= _layer(f"norm_{part}", width)
    for part in ("feed_forward1", "feed_forward2"):
        shapes |= _layer(f"{part}.linear1", config.feed_forward_width, width, bias=bias)
        shapes |= _layer(f"{part}.linear2", width, config.feed_forward_width, bias=bias)
    for part in ("q", "k", "v", "out", "pos"):
        shapes |= _layer(f"self_attn.linear_{part}", width, width, bias=bias and part != "pos")
    for part in ("u", "v"):
        shapes[f"self_attn.pos_bias_{part}"] = (config.heads, width // config.heads)
    shapes |= _layer("conv.pointwise_conv1", 2 * width, width, 1, bias=bias)
    shapes |= _layer("conv.depthwise_conv", width, 1, sum(config.conv_context) + 1, bias=bias)
    shapes |= _layer("conv.batch_norm", width)
    if config.conv_norm == "batch":
        shapes |= {"conv.batch_norm.running_mean": (width,), "conv.batch_norm.running_var": (width,)}
    return shapes | _layer("conv.pointwise_conv2", width, width, 1, bias=bias)


def _wav2vec2(config: Wav2Vec2Config) -> Shapes:
    width, channels = config.width, config.conv_channels
    shapes = _layer("feature_extractor.conv_layers.0.layer_norm", channels)
    for index, kernel in enumerate(config.conv_kernels):
        name = f"feature_extractor.conv_layers.{index}.conv"
        shapes |= _layer(name, channels, channels if index else 1, kernel, bias=False)
    shapes |= _layer("feature_projection.layer_norm", channels)
    shapes |= _layer("feature_projection.projection", width, channels)
    shapes |= {
        "encoder.pos_conv_embed.conv.weight_g": (1, 1, config.position_kernel),
        "encoder.pos_conv_embed.conv.weight_v": (
            width,
            width // config.position_groups,
            config.position_kernel,
        ),
        "encoder.pos_conv_embed.conv.bias": (width,),
    }
    shapes |= _layer("encoder.layer_norm", width)
    for index in range(config.layers):
        layer = f"encoder.layers.{index}"
        for part in ("q", "k", "v", "out"):
            shapes |= _layer(f"{layer}.attention.{part}_proj", width, width)
        shapes |= _layer(f"{layer}.layer_norm", width)
        shapes |= _layer(f"{layer}.feed_forward.intermediate_dense", config.feed_forward_width, width)
        shapes |= _layer(f"{layer}.feed_forward.output_dense", width, config.feed_forward_width)
        shapes |= _layer(f"{layer}.final_layer_norm", width)
    return {f"wav2vec2.{name}": shape for name, shape in shapes.items()}


def _adapter(config: Wav2Vec2Config) -> Shapes:
    width, kernel = config.adapter_width, config.adapter_kernel
    shapes = _layer("adapter.norm", config.width) | _layer("adapter.conv", width, config.width, kernel)
    for index in range(config.adapter_blocks):
        shapes |= _layer(f"adapter.blocks.{index}", width, width, kernel)
    return shapes


def _head(config: HeadConfig, encoder_width: int) -> Shapes:
    width = config.predictor_width
    shapes: Shapes = {EMBEDDING: (config.blank + 1, width)}
    for index in range(config.predictor_layers):
        for part in ("ih", "hh"):
            shapes[f"decoder.prediction.dec_rnn.lstm.weight_{part}_l{index}"] = (4 * width, width)
            shapes[f"decoder.prediction.dec_rnn.lstm.bias_{part}_l{index}"] = (4 * width,)
    shapes |= _layer("joint.enc", config.joint_width, encoder_width)
    shapes |= _layer("joint.pred", config.joint_width, width)
    return shapes | _layer("joint.out", config.outputs, config.joint_width)
