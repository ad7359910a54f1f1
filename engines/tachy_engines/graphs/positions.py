"""Attention scores for the distance between a query and a key."""

import numpy as np

from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.layers import Array


def distance_sinusoids(longest: int, width: int) -> Array:
    """For the distances from `longest` down to -`longest`."""
    angles = np.outer(np.arange(longest, -longest - 1, -1), 10_000.0 ** (-np.arange(0, width, 2) / width))
    return np.stack([np.sin(angles), np.cos(angles)], 2).reshape(len(angles), width).astype(np.float32)


def position_scores(queries: Value, positions: Array, key_count: Value) -> Value:
    """[rows, heads, queries, keys], from each query's score against each distance.

    Query i needs its scores moved left by one more than query i + 1. Reading the flattened scores with
    rows that are one shorter does that without a gather.
    """
    heads, head_width, distances = positions.shape
    graph, rows, query_count = queries.graph, queries.size(0), queries.size(2)
    span, start = query_count + key_count, graph.sizes([distances // 2 + 1]) - key_count
    # Heads go first, so that every row shares one product and the positions are not copied for each.
    by_head = queries.transpose(1, 0, 2, 3).reshape(heads, -1, head_width)
    by_distance = by_head @ graph.constant(positions).slice(2, start, start + span)
    skewed = by_distance.reshape(heads, rows, -1).slice(2, query_count - 1, query_count * span - 1)
    return skewed.reshape(0, 0, query_count, span - 1).slice(3, 0, key_count).transpose(1, 0, 2, 3)
