"""Laying out packs that each hold long and short rows, and are within a point of best fit's fill.

The longest rows go to the emptiest pack, which spreads them evenly but leaves gaps. The shortest close those gaps by
best fit. As few as possible are kept for that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.even_packing import emptiest_fit
from ..kernels.packing import ITEMS, best_fit
from ..kernels.words import Ints
from .packing import Packing, new_pack_numbers, pack

_PACKS_PER_SPARE = 500  # The usual allowance: 0.2% more packs than best fit needs.
_PACKS_PER_LAST_SPARE = 100  # With rounding, and where that allowance is too small.
_CLOSING_SIXTEENTHS = (0, 4, 8, 12, 14, 15)  # How many of the rows close gaps.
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
    most_packs = fewest + fewest // _PACKS_PER_LAST_SPARE
    for classes in reversed(list(_rounded_classes(lengths, offsets, fewest, limits.apart))) if rounds_up else ():
        packs = limits.best_fit(*classes).packs
        if packs <= most_packs and (packing := _first_that_fits(*classes, limits, packs, most_packs)):
            return packing
    return _first_that_fits(lengths, offsets, limits, fewest, most_packs) or limits.best_fit(lengths, offsets)


def _rounded_classes(lengths: Ints, offsets: Ints, packs: int, apart: bool) -> Iterator[tuple[Ints, Ints]]:
    """Yield ever wider classes, until they are wide enough."""
    items = int(offsets[-1])
    rows = len(lengths) if apart else items
    totals = lengths.astype(np.float64) * np.diff(offsets)
    mean = float(totals.cumsum()[-1]) / items  # `sum` would round differently on other CPUs.
    longest = np.flatnonzero(np.diff(lengths, append=-1))
    for width in _WIDTHS:
        if (rows / len(longest) - 1) * items / packs >= _CHOICES:
            return
        longest = np.flatnonzero(np.diff(np.floor(lengths / (1 + width * mean)), append=np.inf))
        if apart:
            yield lengths[longest].repeat(np.diff(longest, prepend=-1)), offsets
        else:
            yield lengths[longest], np.append(0, offsets[longest + 1])


def _first_that_fits(lengths: Ints, offsets: Ints, limits: Limits, fewest: int, most_packs: int) -> Packing | None:
    items = int(offsets[-1])
    counts = (min(packs, most_packs, items) for packs in (fewest + fewest // _PACKS_PER_SPARE, most_packs))
    for packs in dict.fromkeys(counts):
        for closing in dict.fromkeys(min(items * share // 16, items - packs) for share in _CLOSING_SIXTEENTHS):
            if packing := _fit(lengths, offsets, limits, packs, closing):
                return packing
    return None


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
