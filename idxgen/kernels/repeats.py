"""Oversampling by a factor per item."""

from .divide import NARROW, quotient
from .jit import kernel
from .keys import derive_key, purpose
from .lookup import fetch_members, locate, shuffle_within, sizes_of
from .memory import empty, zeros
from .permute import permute
from .words import Ints, i64, larger, smaller, u64

_ORDER = purpose("repeats order")
_PHASE = purpose("repeats phase")
_EXTRAS = purpose("repeats extras")


@kernel
def rarest_label_counts(row_offsets: Ints, labels: Ints, classes: int, rarest: Ints) -> None:
    """For each row, how many rows carry its rarest label; 0 without labels. Repeats in a row count once."""
    counts = zeros(classes)
    seen_until = zeros(classes)  # One past the last row that carried each label.
    for row in range(len(rarest)):
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            label = u64(labels[u64(entry)])
            counts[label] += seen_until[label] <= row
            seen_until[label] = row + 1
    for row in range(len(rarest)):
        least = len(rarest)
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            least = smaller(least, counts[u64(labels[u64(entry)])])
        rarest[row] = least if row_offsets[row + 1] > row_offsets[row] else 0


@kernel
def repeat_items(
    offsets: Ints, members: Ints, line: Ints, guide: Ints, unit_bits: int, seed: int, epoch: int, values: Ints
) -> None:
    """Every item once, and extra copies by systematic sampling, all shuffled.

    Rows are grouped by factor, and group g owns line[g]:line[g + 1] of a line on which a copy is 2^unit_bits
    long. The copies are points one unit apart at a random phase, so a group gets its width rounded down or up,
    fairly. It deals them out in a fresh order of its rows.
    """
    size = len(members)
    permute(values, derive_key(i64(_ORDER), seed, epoch), size + (line[-1] >> unit_bits))
    phase = derive_key(i64(_PHASE), seed, epoch) & ((1 << unit_bits) - 1)
    places = empty(len(values))
    points = empty(len(values))
    count = 0
    for i in range(len(values)):
        places[u64(count)] = i
        points[u64(count)] = (larger(values[i] - size, 0) << unit_bits) + phase
        count += values[i] >= size
    slots = points[:count]
    groups = locate(line, guide, slots)
    sizes = sizes_of(offsets, groups)
    narrow = size + (line[-1] >> unit_bits) < NARROW
    for i in range(count):
        copy = slots[i] >> unit_bits
        slots[i] = copy - quotient(copy, sizes[i], narrow) * sizes[i]
    shuffle_within(derive_key(i64(_EXTRAS), seed, epoch), groups, sizes, slots)
    fetch_members(offsets, members, groups, slots)
    for i in range(count):
        values[u64(places[i])] = slots[i]
