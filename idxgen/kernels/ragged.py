"""Batches of unequal sizes, laid end to end."""

from .jit import kernel
from .keys import below, derive
from .memory import empty, zeros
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


@kernel
def deal_round(numbers: Ints, full: int, size: int, rest: int) -> tuple[Ints, Ints]:
    """Return the places that these batches get, and their offsets.

    Places are dealt in turn to `full` batches of this size. One more batch has the `rest` that follow.
    """
    offsets = zeros(len(numbers) + 1)
    for i in range(len(numbers)):
        offsets[i + 1] = offsets[i] + (size if numbers[i] < full else rest)
    places = empty(offsets[-1])
    for i in range(len(numbers)):
        first = numbers[i] if numbers[i] < full else full * size
        stride = full if numbers[i] < full else 1
        for turn in range(offsets[i + 1] - offsets[i]):
            places[u64(offsets[i] + turn)] = first + turn * stride
    return places, offsets


@kernel
def shuffle_batches(key: int, numbers: Ints, offsets: Ints, values: Ints) -> None:
    """Shuffle the values of each batch, by a key that follows from its number."""
    for i in range(len(numbers)):
        batch_key = derive(key, numbers[i])
        first = offsets[i]
        for turn in range(1, offsets[i + 1] - first):
            place = u64(first + turn)
            other = u64(first + below(derive(batch_key, turn), turn + 1))
            values[place], values[other] = values[other], values[place]
