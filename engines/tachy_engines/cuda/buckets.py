"""The fixed shapes that are compiled and captured at start-up. A batch is padded to one of them."""

from tachy_engines.backend import BatchShape
from tachy_engines.cuda.sizing import RowLimits

ROW_COUNTS = (1, 8, 32, 64, 128, 256, 512)


def encoder_buckets(limits: RowLimits) -> list[BatchShape]:
    """Full batches of every class, and for a lighter load, smaller ones of every third. Cheapest first."""
    full = limits.full_shapes()
    smaller = {
        BatchShape(max(1, rows // share), samples) for rows, samples in full[::-3] for share in (3, 10, rows)
    }
    return sorted({*full, *smaller}, key=lambda shape: (shape.rows * shape.samples, shape.samples))


def row_counts(most: int) -> list[int]:
    return [*(count for count in ROW_COUNTS if count < most), most]
