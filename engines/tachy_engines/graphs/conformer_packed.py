"""The FastConformer encoder over clips that lie end to end, with no padding, for a GPU in fp16.

Whatever looks across frames is a call to a kernel in `cuda/kernels/packed_*.cu`, which knows where each
clip ends. All else works on one frame at a time, and `stages.py` cuts it into graphs for TensorRT.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from tachy_engines.batch_shapes import round_up
from tachy_engines.checkpoints.checkpoint import Checkpoint, Weights
from tachy_engines.config import ConformerConfig, ModelConfig
from tachy_engines.graphs.builder import Arithmetic, Graph, Value
from tachy_engines.graphs.conformer import Attention, apply_prompt, conformer_layers
from tachy_engines.graphs.encoder import add_outputs
from tachy_engines.graphs.layers import Array, affine
from tachy_engines.graphs.stages import FRAMES, KERNEL
from tachy_engines.graphs.subsampling import Layer, project, rescaled_layers

THREADS = 128
TILE_FRAMES = 64
BANDS_A_BLOCK = 8
MOST_HEAD_WIDTH = 128
MOST_FFT_SIZE = 512
"""The kernels' shared memory sets these two."""


def can_pack(config: ModelConfig) -> bool:
    encoder = config.encoder
    return (
        isinstance(encoder, ConformerConfig)
        and encoder.width // encoder.heads <= MOST_HEAD_WIDTH
        and encoder.mel.fft_size <= MOST_FFT_SIZE
        and encoder.mel.fft_size.bit_count() == 1
        and encoder.subsampling_stages >= 2
        and encoder.width % 2 == encoder.subsampling_channels % 2 == 0
    )


def packed_encoder_graph(checkpoint: Checkpoint, max_samples: int, *, frozen: bool = False) -> Graph:
    """`cuda/packing.py` describes its inputs. Its outputs are those of `encoder_graph`, for each frame."""
    config, weights = checkpoint.config.encoder, checkpoint.weights
    assert isinstance(config, ConformerConfig)
    graph = Graph("encoder", Arithmetic(np.float16))
    tables = [graph.input("clips", np.int32, ["clips", 4]), graph.input("owners", np.int32, [FRAMES])]
    x = _subsample(_features(tables, config, weights), tables, config, weights)
    context = _PackedContext(graph.input("tiles", np.int32, ["tiles", 4]), config, weights, max_samples)
    layers = conformer_layers(x, config, weights, context)
    x = layers[-1]
    if config.prompt_count:
        x = apply_prompt(x, graph.input("prompts", np.int32, [FRAMES]), config, weights)
    add_outputs(x, layers, checkpoint, [FRAMES], frozen=frozen)
    return graph


def kernel_defines(config: ConformerConfig, max_samples: int) -> dict[str, object]:
    mel = config.mel
    chunk, left, right = config.attention_reach
    return {
        "THREADS": THREADS,
        "TILE_FRAMES": TILE_FRAMES,
        "BANDS_A_BLOCK": BANDS_A_BLOCK,
        "FFT_SIZE": mel.fft_size,
        "WINDOW_SIZE": mel.window_size,
        "WINDOW_LEAD": mel.window_lead,
        "HOP": mel.hop,
        "BANDS": mel.bands,
        "PREEMPHASIS": f"float({mel.preemphasis!r})",
        "LOG_GUARD": f"float({mel.log_guard!r})",
        "FEATURES_A_FRAME": 1 << config.subsampling_stages,
        "CAUSAL": int(config.causal_subsampling),
        "CHANNELS": config.subsampling_channels,
        "WIDTH": config.width,
        "HEADS": config.heads,
        "HEAD_WIDTH": _head_width(config),
        "REACH": _reach(config, max_samples),
        "CONTEXT_CHUNK": chunk,
        "LEFT_CONTEXT": left,
        "RIGHT_CONTEXT": right,
        "TAPS": sum(config.conv_context) + 1,
        "TAPS_BEFORE": config.conv_context[0],
    }


def _call(
    kernel: str,
    operands: Sequence[Value],
    over: Literal["clips", "frames", "tiles"],
    parts: int,
    shape: Sequence[int],
    dtype: DTypeLike = np.float16,
    numbers: Sequence[int] = (),
) -> Value:
    """`parts` blocks run for each of `over`, and write `shape` for each frame."""
    details = {"kernel": kernel, "over": over, "parts": parts, "shape": shape, "numbers": numbers}
    return operands[0].graph.node(KERNEL, operands, dtype, written=np.dtype(dtype), **details)


def _features(tables: list[Value], config: ConformerConfig, weights: Weights) -> Value:
    graph, mel = tables[0].graph, config.mel
    bank = weights["preprocessor.featurizer.fb"].reshape(mel.bands, -1)
    # A band has weight in only a few bins, which are moved to the front of its row.
    starts, ends = (bank != 0).argmax(1), bank.shape[1] - (bank[:, ::-1] != 0).argmax(1)
    moved = np.stack([np.roll(row, -start) for row, start in zip(bank, starts, strict=True)], 1)
    operands = [
        graph.input("samples", np.float32, ["samples"]),
        graph.constant(weights["preprocessor.featurizer.window"], np.float32),
        graph.constant(moved, np.float32),
        graph.constant(np.stack([starts, np.where(bank.any(1), ends, starts)], 1), np.int32),
    ]
    shape = 1 << config.subsampling_stages, mel.bands
    x = _call("log_mel", [*tables, *operands], "frames", 1, shape, np.float32)
    if mel.normalize:
        x = _call("normalize", [tables[0], x], "clips", -(-mel.bands // BANDS_A_BLOCK), shape, np.float32)
    return x


def _subsample(x: Value, tables: list[Value], config: ConformerConfig, weights: Weights) -> Value:
    def taps(layer: Layer) -> Value:
        return _taps(x.graph, layer.weight, layer.bias)

    (first, *later), projection, gain = rescaled_layers(config, weights)
    for stages, (depthwise, pointwise) in enumerate(zip(later[::2], later[1::2], strict=True), 2):
        rows, bands = 1 << (config.subsampling_stages - stages), config.halved(config.mel.bands, stages)
        layout = rows, (rows * bands, config.subsampling_channels)
        if stages == 2:
            x = _call("first_convolutions", [*tables, x, taps(first), taps(depthwise)], "frames", *layout)
        else:
            x = _call(
                "strided_depthwise", [*tables, x, taps(depthwise)], "frames", *layout, numbers=[stages - 1]
            )
        x = affine(x, *pointwise).op("Relu")
    return project(x.reshape(0, projection.weight.shape[1]), projection, gain, config)


def _taps(graph: Graph, kernel: Array, bias: Array) -> Value:
    """[taps + 1, channels], with the bias last."""
    return graph.constant(np.vstack([kernel.reshape(len(bias), -1).T, bias]), np.float32)


def _head_width(config: ConformerConfig) -> int:
    """Narrower heads are filled up with zeros."""
    return round_up(config.width // config.heads, 32)


def _reach(config: ConformerConfig, max_samples: int) -> int:
    """The attention kernel scores whole blocks of distances, and so reads past those in use."""
    return round_up(config.frames(max_samples), 32) + 32


class _PackedContext:
    def __init__(self, tiles: Value, config: ConformerConfig, weights: Weights, max_samples: int) -> None:
        self._tiles, self._config, self._weights = tiles, config, weights
        self.longest_distance = _reach(config, max_samples)

    def attend(self, layer: int, x: Value, attention: Attention) -> Value:
        graph, weights, name, heads = x.graph, self._weights, attention.name, self._config.heads

        def projections() -> Array:
            query, key, value = (weights[f"{name}.linear_{part}.weight"] for part in "qkv")
            return np.concatenate([self._widened(part) for part in (query * attention.scale, key, value)]).T

        # The keys go without their bias, as in `project_keys`.
        none = np.zeros_like(attention.query_bias)
        biases = attention.query_bias, none, weights.get(f"{name}.linear_v.bias", none)
        projected = x @ graph.deferred(projections) + np.concatenate([*map(self._widened, biases)])

        positions = attention.positions[:, :, :-1]
        position_biases = np.einsum("hw,hwd->hd", attention.position_bias.reshape(heads, -1), positions)
        # In the order that the kernel's threads read them: by eight distances, and then by 32 of the width.
        blocks = self._widened(positions.reshape(self._config.width, -1))
        blocks = blocks.reshape(heads, -1, 32, positions.shape[2] // 8, 8).transpose(0, 3, 1, 4, 2)
        operands = [
            self._tiles,
            projected,
            graph.constant(blocks),
            graph.constant(position_biases, np.float32),
        ]
        mixed = _call("attention", operands, "tiles", heads, [heads * _head_width(self._config)])
        out = self._widened(weights[f"{name}.linear_out.weight"].T).T
        return affine(mixed, out, weights.get(f"{name}.linear_out.bias"))

    def convolve(self, layer: int, x: Value, kernel: Array, bias: Array, activate: bool) -> Value:
        operands, width = [self._tiles, x, _taps(x.graph, kernel, bias)], self._config.width
        return _call("gated_depthwise", operands, "tiles", -(-width // 64), [width], numbers=[int(activate)])

    def _widened(self, array: Array) -> Array:
        """Along its first axis, which holds the heads one after another."""
        config, rest = self._config, array.shape[1:]
        if not (missing := _head_width(config) - config.width // config.heads):
            return array
        by_head = array.reshape(config.heads, -1, *rest)
        return np.pad(by_head, [(0, 0), (0, missing), *[(0, 0)] * len(rest)]).reshape(-1, *rest)
