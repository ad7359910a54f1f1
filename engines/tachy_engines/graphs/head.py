"""The decoder (predictor) and joint graphs."""

import numpy as np

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import HeadConfig
from tachy_engines.graphs.builder import Arithmetic, Graph, Value, concat
from tachy_engines.graphs.layers import affine, linear

NO_TOKEN = -1


def state_width(head: HeadConfig) -> int:
    """A row of state holds each layer's hidden vector and cell."""
    return 2 * head.predictor_layers * head.predictor_width


def logit_width(head: HeadConfig) -> int:
    """The joint's outputs, padded for aligned matrix products and loads."""
    return -(-head.outputs // 8) * 8


def decoder_graph(checkpoint: Checkpoint, arithmetic: Arithmetic) -> Graph:
    """`tokens` and `state` to `prediction` and `next_state`. A row with NO_TOKEN keeps its state."""
    head, weights = checkpoint.config.head, checkpoint.weights
    graph = Graph("decoder", arithmetic)
    tokens = graph.input("tokens", np.int32, ["rows"])
    state = graph.input("state", np.float32, ["rows", state_width(head)])
    emitted = (tokens >= 0).unsqueeze(1)
    parts = state.split(1, 2 * head.predictor_layers)

    for layer in range(head.predictor_layers):
        input_weight, hidden_weight, input_bias, hidden_bias = (
            weights[f"decoder.prediction.dec_rnn.lstm.{name}_l{layer}"]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        hidden, cell = parts[2 * layer : 2 * layer + 2]
        if layer == 0:
            # The first layer's input is one of a fixed set, so its product is looked up.
            table = weights["decoder.prediction.embed.weight"] @ input_weight.T + input_bias + hidden_bias
            looked_up = _gates(graph.constant(table).take(tokens.op("Max", 0)))
            recurrent = _gates(affine(hidden.cast(graph.dtype), hidden_weight))
            # Added gate by gate, the look-up needs no kernel of its own on a GPU.
            gates = [one + other for one, other in zip(looked_up, recurrent, strict=True)]
        else:
            both = concat([parts[2 * layer - 2], hidden], 1).cast(graph.dtype)
            both_weights = np.concatenate([input_weight, hidden_weight], 1)
            gates = _gates(affine(both, both_weights, input_bias + hidden_bias))
        entry, forget, candidate, exit_ = gates
        new_cell = forget.op("Sigmoid") * cell + entry.op("Sigmoid") * candidate.op("Tanh")
        new_hidden = exit_.op("Sigmoid") * new_cell.op("Tanh")
        parts[2 * layer : 2 * layer + 2] = new_hidden.keep(emitted, hidden), new_cell.keep(emitted, cell)

    graph.output(
        "prediction", linear(parts[-2].cast(graph.dtype), weights, "joint.pred"), ["rows", head.joint_width]
    )
    graph.output("next_state", concat(parts, 1), ["rows", state_width(head)])
    return graph


def _gates(side_by_side: Value) -> list[Value]:
    return side_by_side.cast(np.float32).split(1, 4)


def joint_graph(checkpoint: Checkpoint, arithmetic: Arithmetic) -> Graph:
    """`logits` for each row's `prediction` against the window that `frames` picks from `encoded`."""
    head, weights = checkpoint.config.head, checkpoint.weights
    graph = Graph("joint", arithmetic)
    encoded = graph.input("encoded", graph.dtype, ["encoded_frames", head.joint_width])
    frames = graph.input("frames", np.int32, ["rows", "window"])
    prediction = graph.input("prediction", graph.dtype, ["rows", head.joint_width])
    hidden = (encoded.take(frames) + prediction.unsqueeze(1)).op("Relu")
    padding = (0, logit_width(head) - head.outputs)
    weight = np.pad(weights["joint.out.weight"], [padding, (0, 0)])
    logits = affine(hidden, weight, np.pad(weights["joint.out.bias"], padding))
    graph.output("logits", logits, ["rows", "window", logit_width(head)])
    return graph
