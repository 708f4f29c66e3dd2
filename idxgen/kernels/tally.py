"""Counting how often each row is used, and picking out a few."""

from .jit import kernel
from .memory import empty
from .words import Bytes, Ints, u64


@kernel
def tally(indices: Ints, uses: Ints) -> int:
    """Add the indices to `uses`, and return how many rows were used for the first time."""
    fresh = 0
    for i in range(len(indices)):
        fresh += uses[u64(indices[i])] == 0
        uses[u64(indices[i])] += 1
    return fresh


@kernel
def places_passing(passes: Bytes, indices: Ints) -> Ints:
    """Return the places of the indices whose low bits pick a 1 in `passes`, whose length is a power of two."""
    places = empty(len(indices))
    count = 0
    for i in range(len(indices)):
        if passes[u64(indices[i] & (len(passes) - 1))]:
            places[count] = i
            count += 1
    return places[:count]
