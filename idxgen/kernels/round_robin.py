"""Position p holds row p // L of the class in slot p % L."""

from .divide import NARROW, quotient
from .jit import kernel
from .keys import derive_key, purpose
from .lookup import fetch_members, shuffle_within, sizes_of
from .memory import empty
from .words import Ints, i64, u64

_PURPOSE = purpose("round robin")


@kernel
def interleave_classes(
    offsets: Ints, members: Ints, chosen: Ints, shuffle: bool, seed: int, epoch: int, values: Ints
) -> None:
    classes = empty(len(values))
    for i in range(len(values)):
        row = quotient(values[i], len(chosen), len(members) < NARROW)
        values[i], classes[i] = row, values[i] - row * len(chosen)
    for i in range(len(values)):
        classes[i] = chosen[u64(classes[i])]
    if shuffle:
        shuffle_within(derive_key(i64(_PURPOSE), seed, epoch), classes, sizes_of(offsets, classes), values)
    fetch_members(offsets, members, classes, values)
