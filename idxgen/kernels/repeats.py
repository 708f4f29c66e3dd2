"""Oversampling by a factor per item."""

import numpy as np

from .jit import kernel
from .keys import derive_key
from .lookup import locate
from .permute import permute
from .words import Ints, i64, u64

_ORDER, _PHASE = 19, 20


@kernel
def rarest_label_counts(row_offsets: Ints, labels: Ints, classes: int, rarest: Ints) -> None:
    """For each row, how many rows carry its rarest label; 0 without labels. Repeats in a row count once."""
    counts, last_rows = np.zeros(classes, np.int64), np.full(classes, -1)
    for row in range(len(rarest)):
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            label = u64(labels[u64(entry)])
            counts[label] += last_rows[label] != row
            last_rows[label] = row
    for row in range(len(rarest)):
        least = len(rarest)
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            least = min(least, counts[u64(labels[u64(entry)])])
        rarest[row] = least if row_offsets[row + 1] > row_offsets[row] else 0


@kernel
def repeat_items(
    size: int, rows: Ints, offsets: Ints, guide: Ints, unit_bits: int, seed: int, epoch: int, values: Ints
) -> None:
    """Every item once, and extra copies by systematic sampling, all shuffled.

    `rows[i]` owns offsets[i]:offsets[i + 1] of a line on which a copy is 2^unit_bits long. The copies are
    points one unit apart at a random phase, so a row gets its width rounded down or up, fairly.
    """
    permute(values, derive_key(i64(_ORDER), seed, epoch), size + (offsets[-1] >> unit_bits))
    phase = derive_key(i64(_PHASE), seed, epoch) & ((1 << unit_bits) - 1)
    places, points = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    count = 0
    for i in range(len(values)):
        places[u64(count)], points[u64(count)] = i, (max(values[i] - size, 0) << unit_bits) + phase
        count += values[i] >= size
    owners = locate(offsets, guide, points[:count])
    for i in range(count):
        values[u64(places[i])] = rows[u64(owners[i])]
