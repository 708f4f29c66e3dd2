"""The arithmetic of epochs with a set count per class: rounds, laps, and windows that move from epoch to epoch."""

from .divide import quotient, wide_divmod
from .jit import kernel
from .keys import derive
from .memory import empty
from .words import Ints, b8, smaller


@kernel
def split_rounds(count: int, narrow: bool, values: Ints) -> tuple[Ints, Ints]:
    """Replace each position with its round of `count` visits. Returns its place in that round, and `count` for each."""
    places = empty(len(values))
    counts = empty(len(values))
    for i in range(len(values)):
        number = quotient(values[i], count, narrow)
        places[i] = values[i] - number * count
        counts[i] = count
        values[i] = number
    return places, counts


@kernel
def split_laps(
    count: int, rounds: int, narrow: bool, key: int, classes: Ints, sizes: Ints, values: Ints
) -> tuple[Ints, Ints]:
    """Replace each round with a slot of its class's lap. Returns that lap's key, and its width: the last is short."""
    keys = empty(len(values))
    widths = empty(len(values))
    for i in range(len(values)):
        lap_start = quotient(values[i], sizes[i], narrow) * sizes[i]
        values[i] -= lap_start
        widths[i] = smaller(sizes[i], rounds - lap_start)
        keys[i] = lap_start
    for i in range(len(values)):
        keys[i] = derive(key, keys[i] * count + classes[i])  # One number for each lap of each class.
    return keys, widths


@kernel
def turn_windows(turns: int, sizes: Ints, widths: Ints, slots: Ints) -> None:
    """From slots of each class's window, after it has moved on `turns` times, to slots of the class.

    All sizes, and the distance that any window has come with its slots, are below NARROW.
    """
    for i in range(len(slots)):
        slot = turns * widths[i] + slots[i]
        slots[i] = slot - quotient(slot, sizes[i], b8(True)) * sizes[i]


@kernel
def turn_windows_far(turns: int, sizes: Ints, widths: Ints, slots: Ints) -> None:
    """The same without a limit. It is slower, and only the longest runs wait for it to compile."""
    for i in range(len(slots)):
        _, slots[i] = wide_divmod(turns, widths[i] % sizes[i], slots[i], sizes[i])
