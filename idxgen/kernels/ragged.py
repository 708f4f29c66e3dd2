"""Batches of unequal sizes, laid end to end."""

from .jit import kernel
from .memory import zeros
from .words import Ints, u64


@kernel
def spell_out(starts: Ints, ends: Ints, numbers: Ints) -> tuple[Ints, Ints]:
    """range(starts[n], ends[n]) for each of the numbers, which are overwritten, and the offsets of those ranges."""
    offsets = zeros(len(numbers) + 1)
    for i in range(len(numbers)):
        batch = u64(numbers[i])
        offsets[i + 1] = offsets[i] + ends[batch] - starts[batch]
        numbers[i] = starts[batch] - offsets[i]
    # Jumps and their running sum, because a loop over each short range would mispredict its end.
    places = zeros(offsets[-1])
    shift = 0
    for i in range(len(numbers)):
        places[u64(offsets[i])] = numbers[i] - shift
        shift = numbers[i]
    shift = 0
    for place in range(len(places)):
        shift += places[place]
        places[place] = place + shift
    return places, offsets
