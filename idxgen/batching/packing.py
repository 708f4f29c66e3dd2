"""Laying out packs that are as full as best-fit decreasing, and leave rows room to change company.

Rows trade places only within a class. Plain best fit has a class for each length, and puts its rows side by
side, so where few lengths are equal, the same rows would meet in every epoch. Two things help, each as far as
the allowance pays for it: wider classes, whose rows all count as their longest, and several sweeps, which
spread a class over more packs.
"""

from typing import NamedTuple

import numpy as np

from ..inputs.containers import Column
from ..inputs.sorting import sort_codes
from ..kernels.packing import best_fit
from ..kernels.words import Floats, Ints

_PACKS_PER_SPARE = 2500  # The allowance: 0.04% more packs.
_PACKS_PER_CLASS = 16  # With that many, rows seldom meet again as it is.
_ROWS_PER_CLASS = 10  # With that many, classes are wide enough.
_NARROWINGS = (2, 4, 8, 32, 128, 1024)  # At least half of the spare room is left for the sweeps.
_LIKELY_PACKS = 1.1  # Times the fewest that could hold the items.
_SWEEPS = (8, 4, 2)
_NO_PACKS = np.empty((0, 3), np.int64)


class Packing(NamedTuple):
    """Class c is items offsets[c] to offsets[c + 1], which count as lengths[c]. Item i is in pack pack_of[i]."""

    lengths: Ints
    offsets: Ints
    packs: int
    pack_of: Column

    def tables(self) -> tuple[Ints, Ints]:
        """The offsets of the packs, and the items pack after pack."""
        by_pack = sort_codes(self.pack_of, 0, self.packs)
        return by_pack.offsets, by_pack.members

    def by_cost(self) -> Ints:
        return by_squares(self.pack_of, np.square(self.lengths.astype(np.float64)).repeat(np.diff(self.offsets)))


def by_squares(pack_of: Column, squares: Floats) -> Ints:
    """The packs in ascending order of the sum of their squared lengths. `bincount` adds in a fixed order."""
    return np.bincount(pack_of, squares).argsort(kind="stable")


def total_length(lengths: Ints, offsets: Ints) -> float:
    totals = lengths.astype(np.float64) * np.diff(offsets)
    return float(totals.cumsum()[-1])  # `sum` would round differently on other CPUs.


def fewest_packs(lengths: Ints, offsets: Ints, capacity: int, most: int) -> float:
    return max(total_length(lengths, offsets) / capacity, int(offsets[-1]) / most)


def longest_in_classes(lengths: Ints, width: float) -> Ints:
    """Return the place of the last of these ascending lengths in each class of this width."""
    return np.flatnonzero(np.diff(np.floor(lengths / width), append=np.inf))


def pack(lengths: Ints, offsets: Ints, capacity: int, most: int, *, apart: bool = False) -> Packing:
    """The working tables take memory for each allowed pack, so it first allows only as many as are likely."""
    items = int(offsets[-1])
    likely = items if apart else min(int(fewest_packs(lengths, offsets, capacity, most) * _LIKELY_PACKS) + 1, items)
    packing = _pack_into(likely, lengths, offsets, capacity, most, apart=apart)
    return packing if packing.packs <= likely else _pack_into(items, lengths, offsets, capacity, most)


def new_pack_numbers(items: int) -> Column:
    return np.empty(items, np.int32 if items < 2**31 else np.int64)


def _pack_into(
    allowed: int, lengths: Ints, offsets: Ints, capacity: int, most: int, *, sweeps: int = 1, apart: bool = False
) -> Packing:
    """The result is of no use if it has more packs than are allowed."""
    pack_of = new_pack_numbers(int(offsets[-1]))
    packs = best_fit(lengths, offsets, capacity, most, allowed, sweeps, apart, _NO_PACKS, pack_of)
    return Packing(lengths, offsets, packs, pack_of)


def loosen(plain: Packing, capacity: int, most: int) -> Packing:
    """The same items, with as much freedom as the allowance buys."""
    if plain.packs >= _PACKS_PER_CLASS * len(plain.lengths):
        return plain
    allowed = plain.packs + plain.packs // _PACKS_PER_SPARE
    return spread(_widen(plain, capacity, most, allowed), capacity, most, allowed)


def spread(plain: Packing, capacity: int, most: int, allowed: int, apart: bool = False) -> Packing:
    """The same classes, in as many sweeps as fit the `allowed` packs."""
    swept = (
        _pack_into(allowed, plain.lengths, plain.offsets, capacity, most, sweeps=sweeps, apart=apart)
        for sweeps in _SWEEPS
    )
    return next(filter(lambda packing: packing.packs <= allowed, swept), plain)  # It holds one attempt at a time.


def _widen(plain: Packing, capacity: int, most: int, allowed: int) -> Packing:
    if len(plain.pack_of) >= _ROWS_PER_CLASS * len(plain.lengths):
        return plain
    spare = max(allowed * capacity - total_length(plain.lengths, plain.offsets), 0)
    for narrowing in _NARROWINGS:
        width = 1 + 2 * spare / len(plain.pack_of) / narrowing  # A row grows by half of it, on average.
        longest = longest_in_classes(plain.lengths, width)
        if len(longest) == len(plain.lengths):
            break
        widened = _pack_into(allowed, plain.lengths[longest], np.append(0, plain.offsets[longest + 1]), capacity, most)
        if widened.packs <= allowed:
            return widened
    return plain
