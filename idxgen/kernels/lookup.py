"""Finding things by position: a table's entry, the span that holds a value, a member of a class."""

import numpy as np

from .jit import kernel
from .keys import derive
from .memory import empty
from .permute import permute_lanes
from .words import Ints, bit_length, u64


@kernel
def gather(table: Ints, values: Ints) -> None:
    for i in range(len(values)):
        values[i] = table[u64(values[i])]


def build_guide(offsets: Ints) -> Ints:
    """The span at each of a few evenly spaced values per span, so that `locate` takes a step or two."""
    shift = max(int(offsets[-1]).bit_length() - len(offsets).bit_length() - 1, 0)
    ends = offsets[1:] + ((1 << shift) - 1)
    ends >>= shift
    ended = np.bincount(ends)
    return ended.cumsum(out=ended)[:-1]


@kernel
def locate(offsets: Ints, guide: Ints, values: Ints) -> Ints:
    """Return the span that holds each value, and make the value relative to that span's start."""
    shift = bit_length(offsets[-1] - 1) - bit_length(len(guide) - 1)
    spans = empty(len(values))
    for i in range(len(values)):
        spans[i] = guide[u64(values[i] >> shift)]
    for i in range(len(values)):
        span = spans[i] + (offsets[u64(spans[i] + 1)] <= values[i])  # The usual step, without a branch.
        while offsets[u64(span + 1)] <= values[i]:
            span += 1
        spans[i] = span
        values[i] -= offsets[u64(span)]
    return spans


@kernel
def sizes_of(offsets: Ints, spans: Ints) -> Ints:
    sizes = empty(len(spans))
    for i in range(len(spans)):
        sizes[i] = offsets[u64(spans[i] + 1)] - offsets[u64(spans[i])]
    return sizes


@kernel
def shuffle_within(key: int, owners: Ints, sizes: Ints, slots: Ints) -> None:
    """Send each slot through the permutation that `key` gives its owner: a class, round or pool."""
    keys = empty(len(slots))
    for i in range(len(slots)):
        keys[i] = derive(key, owners[i])
    permute_lanes(slots, keys, sizes)


@kernel
def fetch_members(offsets: Ints, members: Ints, classes: Ints, slots: Ints) -> None:
    """Replace each slot of a class with the row that stands there."""
    for i in range(len(slots)):
        slots[i] += offsets[u64(classes[i])]
    gather(members, slots)
