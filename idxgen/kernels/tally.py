"""Counting how often rows or keys come, and picking out a few."""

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


@kernel
def slide_over_keys(entering: Ints, leaving: Ints, sizes: Ints, counts: Ints, batches: int, totals: Ints) -> None:
    """Move a stretch of draws along, and write how many batches it makes after each step. A key of -1 is none.

    `counts` holds each key's draws in the stretch, plus its size less one if a short batch counts too.
    """
    for i in range(len(entering)):
        if entering[i] >= 0:
            counts[entering[i]] += 1
            batches += counts[entering[i]] % sizes[entering[i]] == 0
        if leaving[i] >= 0:
            batches -= counts[leaving[i]] % sizes[leaving[i]] == 0
            counts[leaving[i]] -= 1
        totals[i] = batches
