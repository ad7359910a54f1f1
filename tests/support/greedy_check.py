"""Whether tokens are what greedy decoding could give, if rounding may decide close calls."""

import numpy as np


def _sigmoid(values):
    return 1 / (1 + np.exp(-values))


def could_be_greedy(checkpoint, encoded, tokens, slack):
    """Follows `tokens` over a reference encoder output. Every choice has to be within `slack` of the best."""
    head, weights = checkpoint.config.head, checkpoint.weights
    out_weight, out_bias = weights["joint.out.weight"], weights["joint.out.bias"]
    frames = encoded @ weights["joint.enc.weight"].T + weights["joint.enc.bias"]
    predictions = _predictions(checkpoint, [head.blank, *tokens.ids])
    # Which durations the blanks took is not reported, so every close call is tried.
    waiting, seen = [(0, 0, 0)], set()
    while waiting:
        frame, emitted, symbols = state = waiting.pop()
        if frame >= len(frames) and emitted == len(tokens.ids):
            return True
        if frame >= len(frames) or state in seen:
            continue
        seen.add(state)
        logits = out_weight @ np.maximum(frames[frame] + predictions[emitted], 0) + out_bias
        scores, by_duration = np.split(logits, [head.blank + 1])
        close = scores >= scores.max() - slack
        durations = [
            d for d, s in zip(head.durations, by_duration, strict=True) if s >= by_duration.max() - slack
        ]
        if close[head.blank]:
            waiting += [(frame + max(duration, 1), emitted, 0) for duration in durations or [1]]
        if emitted < len(tokens.ids) and tokens.frames[emitted] == frame and close[tokens.ids[emitted]]:
            advance = int(tokens.spans[emitted]) if durations else 0
            if advance in (durations or [0]):
                advance = max(advance, symbols + 1 == head.max_symbols)
                waiting.append((frame + advance, emitted + 1, 0 if advance else symbols + 1))
    return False


def _predictions(checkpoint, ids):
    weights = checkpoint.weights
    values = weights["decoder.prediction.embed.weight"][ids]
    for layer in range(checkpoint.config.head.predictor_layers):
        name = f"decoder.prediction.dec_rnn.lstm.{{}}_l{layer}".format
        inputs = values @ weights[name("weight_ih")].T + weights[name("bias_ih")] + weights[name("bias_hh")]
        recurrent = weights[name("weight_hh")]
        hidden = cell = np.zeros_like(values[0])
        for step, gates in enumerate(inputs):
            admit, forget, candidate, output = np.split(gates + recurrent @ hidden, 4)
            cell = _sigmoid(forget) * cell + _sigmoid(admit) * np.tanh(candidate)
            values[step] = hidden = _sigmoid(output) * np.tanh(cell)
    return values @ weights["joint.pred.weight"].T + weights["joint.pred.bias"]
