"""Counting how often each row is used."""

from .jit import kernel
from .words import Ints, u64


@kernel
def tally(indices: Ints, uses: Ints) -> int:
    """Add the indices to `uses`, and return how many rows were used for the first time."""
    fresh = 0
    for i in range(len(indices)):
        fresh += uses[u64(indices[i])] == 0
        uses[u64(indices[i])] += 1
    return fresh
