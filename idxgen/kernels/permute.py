"""A keyed permutation of range(size) with random access, vectorised across positions.

Sizes above TINY use a Feistel network on a grid of 2^bits columns and just enough rows. Results that
fall in the grid's spare cells are enciphered again until they are inside. Tiny sizes would need too
many rounds, so a position is followed through the swaps of an exact Fisher-Yates shuffle instead.

`permute` takes one key and size, `permute_lanes` one of each per position. They agree.
"""

import numpy as np

from .divide import quotient
from .jit import helper, kernel
from .words import Ints, Lanes, b8, bit_length, i64, u32, u64

TINY = 16
# Two positions stay related through a round with a chance of about 2^-bits. Rounds are added until
# that chance is 2^-MIXING_BITS overall, well beyond what millions of trials can detect.
MIXING_BITS = 26
LEAST_ROUNDS = 4

_TILE = 512  # All working rows of a tile stay in the L1 cache.
_SCAN = 64


@helper
def _scramble(word: int, salt: int, key0: int, key1: int) -> int:
    """A keyed 32-bit hash whose high bits are the good ones."""
    word = u32(u32(word ^ key0 ^ u32(salt * 0x9E3779B9)) * u32(0x21F0AAAD))
    return u32(u32(word ^ u32(word >> u32(15)) ^ key1) * u32(0x735A2D97))


@helper
def _scale(word: int, bound: int) -> int:
    return u32((u64(word) * u64(bound)) >> u64(32))


@helper
def _grid(size: int) -> tuple[int, int, int]:
    """Column bits, rows and rounds for a size."""
    bits = max(bit_length(size - 1) >> 1, 1)
    rounds = max(quotient(MIXING_BITS + bits - 1, bits, b8(True)), LEAST_ROUNDS)
    return u32(bits), u32(((size - 1) >> bits) + 1), u32(rounds if size > TINY else 0)


@helper
def _round(column: int, row: int, number: int, bits: int, rows: int, key0: int, key1: int) -> tuple[int, int]:
    """Adding, where a textbook network uses XOR, fits any row count and reaches odd permutations."""
    row = u32(row + _scale(_scramble(column, 2 * number, key0, key1), rows))
    row = min(row, u32(row - rows))
    step = u32(_scramble(row, 2 * number + 1, key0, key1) >> u32(u32(32 - bits) & u32(31)))
    return u32(u32(column + step) & u32(u32(u32(1) << u32(bits & u32(31))) - u32(1))), row


@helper
def _swap(value: int, top: int, key0: int, key1: int) -> int:
    """Where `value` is after Fisher-Yates swaps place `top`. No later round hides flaws, so hash twice."""
    word = _scramble(u32(0), top, key0, key1)
    other = _scale(_scramble(u32(word ^ u32(word >> u32(16))), top, key1, key0), u32(top + 1))
    moved = u32(top) if value == other else value
    return other if value == u32(top) else moved


@helper
def _encipher(values: Ints, key: int, size: int, columns: Lanes, rows: Lanes) -> None:
    key0, key1 = u32(key), u32(key >> 32)
    bits, height, rounds = _grid(size)
    for i in range(len(values)):
        columns[i] = values[i] & ((1 << i64(bits)) - 1)
        rows[i] = values[i] >> i64(bits)
    for number in range(i64(rounds)):
        for i in range(len(values)):
            columns[i], rows[i] = _round(columns[i], rows[i], number, bits, height, key0, key1)
    for i in range(len(values)):
        values[i] = (i64(rows[i]) << i64(bits)) | i64(columns[i])


@kernel
def permute(values: Ints, key: int, size: int) -> None:
    """Replace each value, which is below `size`, with its image."""
    if size <= TINY:
        for top in range(1, size):
            for i in range(len(values)):
                values[i] = _swap(u32(values[i]), top, u32(key), u32(key >> 32))
        return
    columns, rows = np.empty(_TILE, np.uint32), np.empty(_TILE, np.uint32)
    strays, places = np.empty(_TILE, np.int64), np.empty(_TILE, np.int64)
    for start in range(0, len(values), _TILE):
        tile = values[start : start + _TILE]
        _encipher(tile, key, size, columns, rows)
        count = 0
        for first in range(0, len(tile), _SCAN):
            block = tile[first : first + _SCAN]
            inside = -1
            for i in range(len(block)):
                inside &= block[i] - size
            if inside >= 0:
                for i in range(len(block)):
                    places[u64(count)] = first + i
                    count += block[i] >= size
        while count:
            for i in range(count):
                strays[i] = tile[u64(places[i])]
            _encipher(strays[:count], key, size, columns, rows)
            pending, count = count, 0
            for i in range(pending):
                tile[u64(places[i])] = strays[i]
                places[u64(count)] = places[i]
                count += strays[i] >= size


@kernel
def _encipher_lanes(values: Ints, keys: Ints, sizes: Ints) -> None:
    work = np.empty((8, _TILE), np.uint32)
    columns, rows, key0, key1 = work[0], work[1], work[2], work[3]
    bits, height, rounds, swaps = work[4], work[5], work[6], work[7]
    for start in range(0, len(values), _TILE):
        tile, tile_keys, tile_sizes = values[start : start + _TILE], keys[start:], sizes[start:]
        most_rounds = most_swaps = u32(0)
        for i in range(len(tile)):
            bits[i], height[i], rounds[i] = _grid(tile_sizes[i])
            swaps[i] = tile_sizes[i] if tile_sizes[i] <= TINY else 0
            most_rounds, most_swaps = max(most_rounds, rounds[i]), max(most_swaps, swaps[i])
        for i in range(len(tile)):
            key0[i], key1[i] = u32(tile_keys[i]), u32(tile_keys[i] >> 32)
        for i in range(len(tile)):
            shift = i64(bits[i]) if rounds[i] else 0  # A tiny domain is a single column.
            columns[i], rows[i] = tile[i] & ((1 << shift) - 1), tile[i] >> shift
        for number in range(i64(most_rounds)):
            for i in range(len(tile)):
                column, row = _round(columns[i], rows[i], number, bits[i], height[i], key0[i], key1[i])
                active = u32(number) < rounds[i]
                columns[i], rows[i] = (column if active else columns[i]), (row if active else rows[i])
        for top in range(1, i64(most_swaps)):
            for i in range(len(tile)):
                row = _swap(rows[i], top, key0[i], key1[i])
                rows[i] = row if u32(top) < swaps[i] else rows[i]
        for i in range(len(tile)):
            tile[i] = (i64(rows[i]) << (i64(bits[i]) if rounds[i] else 0)) | i64(columns[i])


@kernel
def permute_lanes(values: Ints, keys: Ints, sizes: Ints) -> None:
    """Replace each value with its image under its own key and size."""
    _encipher_lanes(values, keys, sizes)
    places = np.empty(len(values), np.int64)
    count = 0
    for i in range(len(values)):
        places[u64(count)] = i
        count += values[i] >= sizes[i]
    strays, stray_keys, stray_sizes = (np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64))
    while count:
        for i in range(count):
            place = u64(places[i])
            strays[i], stray_keys[i], stray_sizes[i] = values[place], keys[place], sizes[place]
        _encipher_lanes(strays[:count], stray_keys, stray_sizes)
        pending, count = count, 0
        for i in range(pending):
            values[u64(places[i])] = strays[i]
            places[u64(count)] = places[i]
            count += strays[i] >= stray_sizes[i]
