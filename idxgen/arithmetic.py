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
