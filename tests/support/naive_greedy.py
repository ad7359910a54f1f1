"""The reference for every greedy search: one utterance, one frame at a time, straight from the weights."""

from dataclasses import replace

import numpy as np

from tachy_engines.phrase_graph import ARC, MOVE, NODE, PhraseGraph, ScriptRule


def naive_greedy(checkpoint, encoded, phrases=None):
    """(token, frame, span, log-probability) for each token, in float64."""
    head = checkpoint.config.head
    weights = {
        name: checkpoint.weights[name].astype(np.float64)
        for name in checkpoint.weights
        if name.startswith(("decoder.", "joint."))
    }
    state = [(np.zeros(head.predictor_width),) * 2] * head.predictor_layers
    prediction, state = _predict(weights, head.blank, state)
    emitted, frame, on_this_frame, node = [], 0, 0, 0
    script, script_state = phrases and phrases.script, 0
    while frame < len(encoded):
        outputs = weights["joint.out.weight"] @ np.maximum(encoded[frame] + prediction, 0)
        logits, duration_logits = np.split(outputs + weights["joint.out.bias"], [head.blank + 1])
        token, rated = _choose(logits, _live_arcs(phrases, node), script, script_state)
        duration = head.durations[duration_logits.argmax()] if head.durations else 0
        if token == head.blank:
            frame, on_this_frame = frame + max(duration, 1), 0
            continue
        span = duration if head.durations else 1
        rivals = logits[: head.blank] if phrases and phrases.rates_spelling else logits
        emitted.append((token, frame, span, logits[rated] - np.logaddexp.reduce(rivals)))
        prediction, state = _predict(weights, token, state)
        node = next((arc["target"] for arc in _live_arcs(phrases, node) if arc["token"] == token), 0)
        script_state = script.moves[script_state, token]["target"] if script else 0
        on_this_frame += 1
        if duration > 0:
            frame, on_this_frame = frame + duration, 0
        elif on_this_frame == head.max_symbols:
            frame, on_this_frame = frame + 1, 0
    return emitted


def assert_same(tokens, expected, tolerance=2e-3):
    rows = list(zip(*(column.tolist() for column in tokens), strict=True))
    assert [row[:3] for row in rows] == [row[:3] for row in expected]
    np.testing.assert_allclose([row[3] for row in rows], [row[3] for row in expected], atol=tolerance)


def random_phrase_graph(random, blank, nodes=5):
    counts = random.integers(0, 12, nodes)
    ends = np.cumsum(counts)
    table = [(ends[n] - counts[n], ends[n], random.integers(-1, n)) for n in range(nodes)]
    arcs = [
        (token, random.integers(nodes), random.uniform(0, 4), random.uniform(0, 2))
        for count in counts
        for token in [blank, *random.choice(blank, count, replace=False)][count % 2 :][:count]
    ]
    return PhraseGraph(np.array(table, NODE), np.array(arcs, ARC))


def with_random_script(random, blank, graph, states=3):
    moves = np.empty((states, blank + 1), MOVE)
    moves["target"], moves["rank"] = (
        random.integers(0, states, moves.shape),
        random.integers(-1, 2, moves.shape),
    )
    moves["rank"][:, blank] = 0
    return replace(graph, script=ScriptRule(moves, random.uniform(1, 3)))


def _predict(weights, token, state):
    x, new_state = weights["decoder.prediction.embed.weight"][token], []
    for layer, (hidden, cell) in enumerate(state):
        name = f"decoder.prediction.dec_rnn.lstm.%s_l{layer}"
        gates = weights[name % "weight_ih"] @ x + weights[name % "weight_hh"] @ hidden
        i, f, g, o = np.split(gates + weights[name % "bias_ih"] + weights[name % "bias_hh"], 4)
        cell = _sigmoid(f) * cell + _sigmoid(i) * np.tanh(g)
        x = _sigmoid(o) * np.tanh(cell)
        new_state.append((x, cell))
    return weights["joint.pred.weight"] @ x + weights["joint.pred.bias"], new_state


def _sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def _live_arcs(phrases, node):
    arcs = []
    while phrases is not None and node >= 0:
        arcs += list(phrases.arcs[phrases.nodes[node]["first_arc"] : phrases.nodes[node]["end_arc"]])
        node = phrases.nodes[node]["fallback"]
    return arcs


def _choose(logits, arcs, script, state):
    """The token, and the one whose probability it reports."""
    own = first = int(logits.argmax())
    best = logits[own]
    if script and script.moves[state, own]["rank"] < 0:
        for other, move in enumerate(script.moves[state]):
            if move["rank"] > 0 and logits[other] + script.bonus > best:
                best, own = logits[other] + script.bonus, other
    token = own
    for arc in arcs:
        bid = logits[arc["token"]] + arc["bonus_over_blank" if own == len(logits) - 1 else "bonus"]
        if bid > best:
            best, token = bid, int(arc["token"])
    return token, first if token == own else token
