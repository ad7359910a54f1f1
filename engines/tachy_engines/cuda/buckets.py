"""The fixed shapes that are compiled and captured at start-up. A batch is padded to one of them."""

from collections.abc import Sequence

from tachy_engines.backend import BatchShape

GROWTH = 1.15
"""Between classes of lengths: about 6% of a full batch is padding."""
ROW_COUNTS = (1, 8, 32, 64, 128, 256, 512)


def encoder_buckets(full: Sequence[BatchShape]) -> list[BatchShape]:
    """Full batches of every class, and for a lighter load, smaller ones of every third. Cheapest first."""
    smaller = {
        BatchShape(max(1, rows // share), samples) for rows, samples in full[::-3] for share in (4, 16, rows)
    }
    return sorted({*full, *smaller}, key=lambda shape: (shape.rows * shape.samples, shape.samples))


def row_counts(most: int) -> list[int]:
    return [*(count for count in ROW_COUNTS if count < most), most]
