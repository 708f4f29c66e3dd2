"""Independent draws, uniform or by weight, and the race that orders draws without replacement."""

from .floats import logarithm
from .jit import kernel
from .keys import below, derive, derive_key, purpose
from .memory import empty
from .words import Floats, Ints, bit_length, bits_of, high_product, i64, larger, low_product, shift_right, smaller, u64

_UNIFORM = purpose("draws uniform")
_WEIGHTED = purpose("draws weighted")
_RACE = purpose("draws race")


@kernel
def draw_uniform(size: int, seed: int, epoch: int, values: Ints) -> None:
    key = derive(derive_key(i64(_UNIFORM), seed, epoch), size)
    for i in range(len(values)):
        values[i] = derive(key, values[i])
    for i in range(len(values)):
        values[i] = below(values[i], size)


@kernel
def _apportion(weights: Floats, heaviest: float, total: int, units: Ints) -> None:
    """Whole units in proportion to the weights, summing to `total`. Only a zero weight gets none."""
    mass = 0.0
    for i in range(len(weights)):
        mass += weights[i] / heaviest
    scale = total / mass
    missing = total
    for i in range(len(weights)):
        units[i] = larger(i64(weights[i] / heaviest * scale), i64(bits_of(weights[i]) > 0))  # Subnormals too.
        missing -= units[i]
    i = 0
    while missing:  # Rounding left a little over or under; no item moves by more than 2^-24 a visit.
        slack = units[i] >> 24
        change = larger(-slack, smaller(slack, missing))
        units[i] += change
        missing -= change
        i = (i + 1) % len(units)


@kernel
def build_alias_table(weights: Floats, heaviest: float, table: Ints, queue: Ints) -> None:
    """Walker's alias table in exact integers: each word holds a threshold above an alias."""
    size = len(weights)
    alias_bits = bit_length(size)
    full = 1 << (62 - alias_bits)
    _apportion(weights, heaviest, size * full, table)
    lights = 0  # Light items queue from the front, heavy ones from the back.
    heavies = size
    for i in range(size):
        queue[u64(lights)] = queue[u64(heavies - 1)] = i
        light = table[i] < full
        lights = lights + light
        heavies = heavies - (not light)
    for turn in range(size):  # A heavy item that has turned light is next in the queue by then.
        item = u64(queue[turn])
        if turn >= heavies:
            table[item] = item
            continue
        donor = u64(queue[u64(heavies)])
        table[donor] -= full - table[item]
        table[item] = (table[item] << alias_bits) | i64(donor)
        heavies += table[donor] < full


@kernel
def draw_weighted(table: Ints, seed: int, epoch: int, values: Ints) -> None:
    key = derive(derive_key(i64(_WEIGHTED), seed, epoch), len(table))
    size = len(table)
    alias_bits = bit_length(size)
    chances = empty(len(values))
    entries = empty(len(values))
    for i in range(len(values)):
        values[i] = derive(key, values[i])
        chances[i] = shift_right(low_product(values[i], size), alias_bits + 2)
    for i in range(len(values)):
        values[i] = high_product(values[i], size)
    for i in range(len(values)):  # A bare gather keeps the most cache misses in flight.
        entries[i] = table[u64(values[i])]
    for i in range(len(values)):
        values[i] = values[i] if chances[i] < entries[i] >> alias_bits else entries[i] & ((1 << alias_bits) - 1)


@kernel
def time_race(fractions: Floats, exponents: Ints, seed: int, epoch: int, times: Ints) -> tuple[int, int]:
    """Exponential arrival times for weights of fraction * 2^exponent (Efraimidis and Spirakis, 2006).

    Sorting `times` gives the order of successive draws. The low bits of each name its item, which is
    `(time ^ flip) & mask` for the returned pair; the flip keeps ties fair.
    """
    key = derive(derive_key(i64(_RACE), seed, epoch), len(times))
    mask = (1 << bit_length(len(times))) - 1
    flip = derive(key, i64(-1)) & mask
    for i in range(len(times)):
        uniform = (shift_right(derive(key, i), 12) + 0.5) * 2.0**-52
        # The exponent is applied to the float's bits, where no weight can overflow it.
        time = (bits_of(-logarithm(uniform) / fractions[i]) >> 1) - (exponents[i] << 51)
        times[i] = (time & ~mask) | (i ^ flip)
    return flip, mask
