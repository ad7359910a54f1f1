"""Attention scores for the distance between a query and a key."""

import numpy as np

from tachy_engines.graphs.builder import Value
from tachy_engines.graphs.layers import Array


def distance_sinusoids(longest: int, width: int) -> Array:
    """For the distances from `longest` down to -`longest`."""
    angles = np.outer(np.arange(longest, -longest - 1, -1), 10_000.0 ** (-np.arange(0, width, 2) / width))
    return np.stack([np.sin(angles), np.cos(angles)], 2).reshape(len(angles), width).astype(np.float32)


def position_scores(queries: Value, positions: Array, key_count: Value, block: int) -> Value:
    """[rows, heads, queries, keys], from each query's score against each distance.

    Query i needs its scores moved left by one more than query i + 1. Reading the flattened scores with
    rows that are one shorter does that without a gather. The move within a `block` of queries is made in
    the positions instead, so that the scores move by whole blocks, which a GPU loads at once.
    """
    heads, head_width, _ = positions.shape
    rows, query_count = queries.size(0), queries.size(2)
    # Heads go first, so that every row shares one product and the positions are not copied for each.
    by_head = queries.reshape(0, 0, -1, block, head_width).transpose(1, 3, 0, 2, 4)
    shifted = _shifted_positions(positions, query_count, key_count, block)
    by_distance = by_head.reshape(heads, block, -1, head_width) @ shifted
    query_blocks, key_blocks = query_count / block, key_count / block
    span = query_blocks + key_blocks
    flat = by_distance.reshape(heads, block, rows, -1, block)
    skewed = flat.slice(3, query_blocks - 1, query_blocks * span - 1)
    skewed = skewed.reshape(0, 0, 0, query_blocks, span - 1, block).slice(4, 0, key_blocks)
    return skewed.transpose(2, 0, 3, 1, 4, 5).reshape(0, 0, query_count, key_count)


def _shifted_positions(positions: Array, query_count: Value, key_count: Value, block: int) -> Value:
    """[heads, block, head width, queries + keys]: the distances in use, for each query of a block."""
    graph, span = key_count.graph, key_count + query_count
    start = graph.sizes([positions.shape[2] // 2 + 1]) - key_count
    if block == 1:
        return graph.constant(positions[:, None]).slice(3, start, start + span)
    by_distance = graph.constant(np.pad(positions.transpose(0, 2, 1), [(0, 0), (0, block), (0, 0)]))
    distances = graph.count(span).unsqueeze(0) + start.cast(np.int32) + np.arange(block)[::-1, None]
    return by_distance.op("Gather", distances, axis=1).transpose(0, 1, 3, 2)
