"""Windows of adjacent rows."""

from .jit import kernel
from .words import Ints, u64


@kernel
def space_evenly(firsts: Ints, counts: Ints, stride: int, starts: Ints) -> None:
    """Fill `starts` with counts[s] rows for each segment s, `stride` apart from firsts[s] on."""
    filled = 0
    for segment in range(len(firsts)):
        first = firsts[segment]
        for i in range(counts[segment]):
            starts[u64(filled + i)] = first + i * stride
        filled += counts[segment]
