"""Small sums that every layer needs."""

import numpy as np

from .kernels.words import Ints


def divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def offsets_of(sizes: Ints) -> Ints:
    """Where parts of these sizes start when laid end to end, and then their total."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


def go_round(offsets: Ints, counts: Ints) -> Ints:
    """Return so many places of each part with these offsets, from its start and round again."""
    turns = np.arange(counts.sum(), dtype=np.int64) - offsets_of(counts)[:-1].repeat(counts)
    return offsets[:-1].repeat(counts) + turns % np.diff(offsets).repeat(counts)
