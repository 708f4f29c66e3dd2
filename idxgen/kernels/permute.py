"""A keyed permutation of range(size) with random access, vectorised across positions.

Sizes above TINY use a Feistel network on a grid of 2^bits columns and just enough rows. Results that
fall in the grid's spare cells are enciphered again until they are inside. Tiny sizes would need too
many rounds, so a position is followed through the swaps of an exact Fisher-Yates shuffle instead.

`permute` takes one key and size, `permute_lanes` one of each per position. They agree, and the first is faster.
`unpermute` runs the first backwards.
"""

import numpy as np

from .divide import quotient
from .jit import helper, kernel
from .memory import LANES, empty, lane_row
from .words import Ints, b8, bit_length, i64, larger, low_product, lowest_bit, smaller, u32, u64

TINY = 16
# Two positions stay related through a round with a chance of about 2^-bits. Rounds are added until
# that chance is 2^-MIXING_BITS overall, well beyond what millions of trials can detect.
MIXING_BITS = 24
LEAST_ROUNDS = 3

_VECTOR = 16  # Lanes are padded to whole vectors, because a scalar remainder costs more than they do.


@helper
def _scramble(word: int, salt: int, key0: int, key1: int) -> int:
    """A keyed 32-bit hash whose high bits are the good ones."""
    word = u32(u32(word ^ key0 ^ u32(salt * 0x9E3779B9)) * u32(0x21F0AAAD))
    return u32(u32(word ^ u32(word >> u32(15)) ^ key1) * u32(0x735A2D97))


@helper
def _halves(key: int, size: int) -> tuple[int, int]:
    """The size goes into the key, or nearby sizes would give nearly the same order."""
    key ^= low_product(size, 0x2545F4914F6CDD1D)
    return u32(key), u32(key >> 32)


@helper
def _scale(word: int, bound: int) -> int:
    return u32((u64(word) * u64(bound)) >> u64(32))


@helper
def _grid(size: int) -> tuple[int, int, int]:
    """Column bits, rows and rounds for a size."""
    bits = larger(bit_length(size - 1) >> 1, 1)
    rounds = larger(quotient(MIXING_BITS + bits - 1, bits, b8(True)), LEAST_ROUNDS)
    return u32(bits), u32(((size - 1) >> bits) + 1), u32(rounds if size > TINY else 0)


# A round is a step of the row and then one of the column. Each has a loop of its own, as short chains of
# multiplications overlap better. Adding, where a textbook network uses XOR, fits any number of rows and
# reaches odd permutations.


@helper
def _step_row(row: int, column: int, number: int, rows: int, key0: int, key1: int) -> int:
    row = u32(row + _scale(_scramble(column, 2 * number, key0, key1), rows))
    return smaller(row, u32(row - rows))


@helper
def _step_column(column: int, row: int, number: int, spare_bits: int, key0: int, key1: int) -> int:
    """`spare_bits` is 32 less the column's bits."""
    shift = u32(spare_bits & u32(31))
    step = u32(_scramble(row, 2 * number + 1, key0, key1) >> shift)
    return u32(u32(column + step) & u32(u32(0xFFFFFFFF) >> shift))


@helper
def _swap(value: int, top: int, key0: int, key1: int) -> int:
    """Where `value` is after Fisher-Yates swaps place `top`. No later round hides flaws, so hash twice."""
    word = _scramble(u32(0), top, key0, key1)
    other = _scale(_scramble(u32(word ^ u32(word >> u32(16))), top, key1, key0), u32(top + 1))
    moved = u32(top) if value == other else value
    return other if value == u32(top) else moved


@helper
def _where(condition: bool) -> int:
    """All ones or all zeros."""
    return u32(-i64(condition))


@helper
def _padded(count: int) -> int:
    return (count + _VECTOR - 1) & -_VECTOR


@helper
def _note_strays(outside: int, first: int, places: Ints, count: int) -> int:
    """Append the places of the set bits of `outside`, which stands for 64 lanes from `first`."""
    while outside:
        places[u64(count)] = first + lowest_bit(outside)
        outside = i64(u64(outside) & (u64(outside) - u64(1)))
        count = count + 1
    return count


@kernel
def _encipher(values: Ints, key: int, size: int) -> None:
    columns = lane_row()
    rows = lane_row()
    key0, key1 = _halves(key, size)
    bits, height, rounds = _grid(size)
    for start in range(0, len(values), LANES):
        count = smaller(len(values) - start, LANES)
        for i in range(count):
            columns[i] = values[u64(start + i)] & ((1 << i64(bits)) - 1)
            rows[i] = values[u64(start + i)] >> i64(bits)
        for number in range(i64(rounds)):
            for i in range(_padded(count)):
                rows[i] = _step_row(rows[i], columns[i], number, height, key0, key1)
            for i in range(_padded(count)):
                columns[i] = _step_column(columns[i], rows[i], number, u32(32 - bits), key0, key1)
        for i in range(count):
            values[u64(start + i)] = (i64(rows[i]) << i64(bits)) | i64(columns[i])


@kernel
def permute(values: Ints, key: int, size: int) -> None:
    """Replace each value, which is below `size`, with its image."""
    if size <= TINY:
        key0, key1 = _halves(key, size)
        for top in range(1, size):
            for i in range(len(values)):
                values[i] = _swap(u32(values[i]), top, key0, key1)
        return
    _encipher(values, key, size)
    places = empty(len(values))
    count = i64(0)
    for first in range(0, len(values), 64):
        outside = i64(0)
        for i in range(smaller(len(values) - first, 64)):
            outside |= i64(values[u64(first + i)] >= size) << i
        count = _note_strays(outside, first, places, count)
    strays = empty(count)
    while count:
        for i in range(count):
            strays[i] = values[u64(places[i])]
        _encipher(strays[:count], key, size)
        pending = count
        count = 0
        for i in range(pending):
            values[u64(places[i])] = strays[i]
            places[u64(count)] = places[i]
            count += strays[i] >= size


@kernel
def _decipher(values: Ints, key: int, size: int) -> None:
    """A step from zero tells how far the cipher has moved a row or a column."""
    columns = lane_row()
    rows = lane_row()
    key0, key1 = _halves(key, size)
    bits, height, rounds = _grid(size)
    mask = u32((1 << i64(bits)) - 1)
    for start in range(0, len(values), LANES):
        count = smaller(len(values) - start, LANES)
        for i in range(count):
            columns[i] = values[u64(start + i)] & i64(mask)
            rows[i] = values[u64(start + i)] >> i64(bits)
        for number in range(i64(rounds) - 1, -1, -1):
            for i in range(_padded(count)):
                columns[i] = u32(columns[i] - _step_column(u32(0), rows[i], number, u32(32 - bits), key0, key1)) & mask
            for i in range(_padded(count)):
                row = u32(rows[i] - _step_row(u32(0), columns[i], number, height, key0, key1))
                rows[i] = smaller(row, u32(row + height))
        for i in range(count):
            values[u64(start + i)] = (i64(rows[i]) << i64(bits)) | i64(columns[i])


@kernel
def unpermute(values: Ints, key: int, size: int) -> None:
    """Replace each value with the one that `permute` sends to it."""
    if size <= TINY:
        key0, key1 = _halves(key, size)
        for top in range(size - 1, 0, -1):
            for i in range(len(values)):
                values[i] = _swap(u32(values[i]), top, key0, key1)
        return
    _decipher(values, key, size)
    for i in range(len(values)):
        while values[i] >= size:
            _decipher(values[i : i + 1], key, size)


@kernel
def _encipher_lanes(values: Ints, keys: Ints, sizes: Ints) -> None:
    columns = lane_row()
    rows = lane_row()
    key0 = lane_row()
    key1 = lane_row()
    spare_bits = lane_row()
    height = lane_row()
    rounds = lane_row()
    swaps = lane_row()
    for start in range(0, len(values), LANES):
        count = smaller(len(values) - start, LANES)
        most_rounds = most_swaps = u32(0)
        for i in range(count):
            size = sizes[u64(start + i)]
            bits, height[i], rounds[i] = _grid(size)
            spare_bits[i] = 32 - bits if size > TINY else 32  # A tiny domain is a single column.
            swaps[i] = size if size <= TINY else 0
        for i in range(count):
            key0[i], key1[i] = _halves(keys[u64(start + i)], sizes[u64(start + i)])
        for i in range(count):
            most_rounds = larger(most_rounds, rounds[i])
            most_swaps = larger(most_swaps, swaps[i])
        for i in range(count):
            shift = 32 - i64(spare_bits[i])
            columns[i] = values[u64(start + i)] & ((1 << shift) - 1)
            rows[i] = values[u64(start + i)] >> shift
        lanes = _padded(count)
        for number in range(i64(most_rounds)):
            for i in range(lanes):
                bound = u32(height[i] & _where(u32(number) < rounds[i]))
                rows[i] = _step_row(rows[i], columns[i], number, bound, key0[i], key1[i])
            for i in range(lanes):
                column = _step_column(columns[i], rows[i], number, spare_bits[i], key0[i], key1[i])
                columns[i] ^= u32((column ^ columns[i]) & _where(u32(number) < rounds[i]))
        for top in range(1, i64(most_swaps)):
            for i in range(lanes):
                row = _swap(rows[i], top, key0[i], key1[i])
                rows[i] ^= u32((row ^ rows[i]) & _where(u32(top) < swaps[i]))
        for i in range(count):
            values[u64(start + i)] = (i64(rows[i]) << (32 - i64(spare_bits[i]))) | i64(columns[i])


@kernel
def permute_lanes(values: Ints, keys: Ints, sizes: Ints) -> None:
    """Replace each value with its image under its own key and size."""
    _encipher_lanes(values, keys, sizes)
    places = empty(len(values))
    count = i64(0)
    for first in range(0, len(values), 64):
        outside = i64(0)
        for i in range(smaller(len(values) - first, 64)):
            outside |= i64(values[u64(first + i)] >= sizes[u64(first + i)]) << i
        count = _note_strays(outside, first, places, count)
    strays = empty(count)
    stray_keys = empty(count)
    stray_sizes = empty(count)
    while count:
        for i in range(count):
            place = u64(places[i])
            strays[i] = values[place]
            stray_keys[i] = keys[place]
            stray_sizes[i] = sizes[place]
        _encipher_lanes(strays[:count], stray_keys, stray_sizes)
        pending = count
        count = 0
        for i in range(pending):
            values[u64(places[i])] = strays[i]
            places[u64(count)] = places[i]
            count += strays[i] >= stray_sizes[i]


def permute_few(values: Ints, key: int, size: int) -> None:
    """`permute`, for the batch numbers of a plan that needs `permute_lanes` anyway. It spares compiling both."""
    permute_lanes(values, np.full(len(values), key, np.int64), np.full(len(values), size, np.int64))
