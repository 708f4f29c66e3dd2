"""Laying out packs that each hold long and short rows, and are within a point of best fit's fill.

The longest rows go to the emptiest pack, which spreads them evenly but leaves gaps. The shortest close those gaps by
best fit. As few as possible are kept for that.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.even_packing import emptiest_fit
from ..kernels.packing import ITEMS, best_fit
from ..kernels.words import Ints
from .packing import Packing, fewest_packs, longest_in_classes, new_pack_numbers, pack, total_length

_PACKS_PER_SPARE = (500, 200, 100)  # The allowances: from 0.2% more packs than best fit needs, to 1%.
_CLOSING_SIXTEENTHS = ((0, 4), (8,), (12,), (14,), (15,))  # How many rows close gaps. Each group gets every allowance.
# Of a class, in mean lengths. A row grows by half of that on average.
_WIDTHS = (1 / 2048, 1 / 512, 1 / 256, 1 / 180, 1 / 128, 1 / 72)
_CHOICES = 20  # With so many other rows that could take one of its places, a pack seldom comes again.


class Limits(NamedTuple):
    """With `apart`, the items of a class are copies of one row, and go to different packs."""

    capacity: int
    most: int
    apart: bool

    def best_fit(self, lengths: Ints, offsets: Ints) -> Packing:
        return pack(lengths, offsets, self.capacity, self.most, apart=self.apart)


def pack_evenly(lengths: Ints, offsets: Ints, limits: Limits, *, rounds_up: bool) -> Packing:
    """With `rounds_up`, close lengths count as their longest, so that rows of rare lengths can trade places too."""
    fewest = limits.best_fit(lengths, offsets).packs
    most_packs = fewest + fewest // _PACKS_PER_SPARE[-1]
    for classes in reversed(list(_rounded_classes(lengths, offsets, fewest, limits.apart))) if rounds_up else ():
        packs = limits.best_fit(*classes).packs
        if packs <= most_packs and (packing := _first_that_fits(*classes, limits, packs, most_packs)):
            return packing
    return _first_that_fits(lengths, offsets, limits, fewest, most_packs) or limits.best_fit(lengths, offsets)


def _rounded_classes(lengths: Ints, offsets: Ints, packs: int, apart: bool) -> Iterator[tuple[Ints, Ints]]:
    """Yield ever wider classes, until they are wide enough."""
    items = int(offsets[-1])
    rows = len(lengths) if apart else items
    mean = total_length(lengths, offsets) / items
    longest = longest_in_classes(lengths, 1)
    for width in _WIDTHS:
        if (rows / len(longest) - 1) * items / packs >= _CHOICES:
            return
        longest = longest_in_classes(lengths, 1 + width * mean)
        if apart:
            yield lengths[longest].repeat(np.diff(longest, prepend=-1)), offsets
        else:
            yield lengths[longest], np.append(0, offsets[longest + 1])


def _first_that_fits(lengths: Ints, offsets: Ints, limits: Limits, fewest: int, most_packs: int) -> Packing | None:
    items = int(offsets[-1])
    counts = [min(fewest + fewest // per_spare, most_packs, items) for per_spare in _PACKS_PER_SPARE]
    attempts = (
        (packs, min(items * share // 16, items - packs))
        for shares in _CLOSING_SIXTEENTHS
        for packs in counts
        for share in shares
    )
    for packs, closing in dict.fromkeys(attempts):
        if packing := _fit(lengths, offsets, limits, packs, closing):
            return packing if closing else _with_fewer_packs(packing, limits)
    return None


def _with_fewer_packs(packing: Packing, limits: Limits) -> Packing:
    """Even packs can be far fewer than best fit's, whose packs of short rows reach `most` while half empty."""
    lengths, offsets, _, _ = packing
    too_few = math.ceil(fewest_packs(lengths, offsets, limits.capacity, limits.most)) - 1
    while packing.packs - too_few > 1 + packing.packs // _PACKS_PER_SPARE[1]:
        packs = (too_few + packing.packs) // 2
        if fewer := _fit(lengths, offsets, limits, packs, closing=0):
            packing = fewer
        else:
            too_few = packs
    return packing


def _fit(lengths: Ints, offsets: Ints, limits: Limits, packs: int, closing: int) -> Packing | None:
    """Return exactly so many packs, or None if the items do not fit. About `closing` of them go by best fit."""
    capacity, most, apart = limits
    if apart:  # Only one rule may place the copies of a row.
        closing = int(offsets[offsets.searchsorted(closing, "right") - 1])
    pack_of = new_pack_numbers(int(offsets[-1]))
    begun = emptiest_fit(lengths, offsets, capacity, most, packs, closing, apart, pack_of)
    if begun[:, ITEMS].sum() < len(pack_of) - closing or not begun[:, ITEMS].all():
        return None
    needed = best_fit(lengths, np.minimum(offsets, closing), capacity, most, packs, 1, apart, begun, pack_of)
    return Packing(lengths, offsets, packs, pack_of) if needed == packs else None
