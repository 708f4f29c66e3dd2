"""An endless stream of laps over range(size). Position 0 stands `offset` places into lap `lap`."""

from .divide import NARROW, quotient
from .jit import kernel
from .keys import derive, derive_key, purpose
from .memory import empty
from .permute import permute, permute_lanes
from .words import Ints, i64, larger

_PURPOSE = purpose("laps")


@kernel
def ordered_laps(size: int, offset: int, values: Ints) -> None:
    highest = 0
    for i in range(len(values)):
        values[i] += offset
        highest = larger(highest, values[i])
    if highest >= size:
        for i in range(len(values)):
            values[i] -= quotient(values[i], size, highest < NARROW) * size


@kernel
def shuffle_one_lap(size: int, seed: int, lap: int, offset: int, values: Ints) -> bool:
    """The quick case, all positions in one lap. Otherwise change nothing and return False."""
    if len(values) == 0:
        return True
    passed = (values[0] + offset) // size
    shift = offset - passed * size
    outside = 0
    for i in range(len(values)):
        outside |= (values[i] + shift) | (size - 1 - values[i] - shift)
    if outside < 0:
        return False
    if shift:
        for i in range(len(values)):
            values[i] += shift
    permute(values, derive(derive_key(i64(_PURPOSE), seed, i64(0)), lap + passed), size)
    return True


@kernel
def shuffle_many_laps(size: int, seed: int, lap: int, offset: int, values: Ints) -> None:
    key = derive_key(i64(_PURPOSE), seed, i64(0))
    keys = empty(len(values))
    sizes = empty(len(values))
    highest = size
    for i in range(len(values)):
        values[i] += offset
        highest = larger(highest, values[i])
    for i in range(len(values)):
        passed = quotient(values[i], size, highest < NARROW)
        values[i] -= passed * size
        keys[i] = derive(key, lap + passed)
        sizes[i] = size
    permute_lanes(values, keys, sizes)
