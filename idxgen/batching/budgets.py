"""Packs under several budgets, such as tokens and images. Construction finds them, and each epoch trades their rows."""

import math
from collections.abc import Iterable

import numpy as np

from ..core.shard import BatchReader
from ..core.stream import take_batches
from ..fingerprint import Identity
from ..inputs.containers import Column
from ..inputs.numbering import number_values
from ..inputs.sorting import Classes, ascending_places, sort_array, sort_codes
from ..kernels.budgets import pack_budgets, trade_places
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import gather
from ..kernels.words import ABSENT, Floats, Ints
from .fixed import FixedRule
from .order import BatchOrder
from .packing import by_squares
from .rule import Cost

_TRADES = purpose("budgets trades")
_PACKS_PER_SAMPLE = 256  # Each row is tried in every pack of its sample.
_TRIED_SAMPLES = 4
_CLOSING_QUARTERS = (0, 1, 2, 3, 4)  # How many of the rows go by best fit.
_PACKS_PER_SPARE = 125  # What even packs may cost.
_WIDTHS = (0, 1 / 32, 1 / 8, 1 / 3)  # Of a class, in mean lengths.
_ROWS_PER_CLASS = 8


def _totals(sizes: Floats) -> Floats:
    """`sum` could round differently on other CPUs."""
    return np.array([column.cumsum()[-1] for column in sizes.T])


class _Sampler:
    """It packs fair samples of the rows one by one, so that the time is linear."""

    def __init__(self, sizes: Floats, capacities: Floats) -> None:
        self._sizes = sizes
        self._capacities = capacities
        needs = _totals(sizes) / capacities
        scarcity = np.square(np.square(needs / (needs.max() or 1)))  # A budget that seldom binds has little say.
        self._weights = np.square(scarcity / capacities)
        folded = sum(column * weight for column, weight in zip(sizes.T, scarcity / capacities, strict=True))
        largest_first = ascending_places(np.asarray(folded, np.float32))[::-1]
        count = max(math.ceil(needs.max() / _PACKS_PER_SAMPLE), 1)
        self.samples = [largest_first[first::count] for first in range(count)]

    def pack(self, rows: Ints, closing_quarters: int) -> Ints:
        """Return the pack of each row. Some pack numbers may be unused."""
        sizes = self._sizes.take(rows, axis=0)
        packs = min(math.ceil((_totals(sizes) / self._capacities).max()), len(rows))
        rooms = np.empty((len(self._capacities) + 1, packs + len(rows)))
        pack_of = np.empty(len(rows), np.int64)
        pack_budgets(sizes, self._capacities, self._weights, packs, len(rows) * closing_quarters // 4, rooms, pack_of)
        return pack_of

    def count(self, samples: Iterable[Ints], closing_quarters: int) -> int:
        return sum(len(np.unique(self.pack(rows, closing_quarters))) for rows in samples)


def _pack_all(sizes: Floats, capacities: Floats, even: bool) -> Ints:
    """Return the pack of each row. The fewer rows go by best fit, the more even the packs are."""
    sampler = _Sampler(sizes, capacities)
    counts = {quarters: sampler.count(sampler.samples[:_TRIED_SAMPLES], quarters) for quarters in _CLOSING_QUARTERS}
    fewest = min(counts.values())
    allowed = fewest + (fewest // _PACKS_PER_SPARE if even else 0)
    closing_quarters = next(quarters for quarters, count in counts.items() if count <= allowed)
    pack_of = np.empty(len(sizes), np.int64)
    first_pack = 0
    for rows in sampler.samples:
        packs = sampler.pack(rows, closing_quarters)
        pack_of[rows] = first_pack + packs
        first_pack += int(packs.max()) + 1
    return number_values(pack_of).numbers.astype(np.int64)


def _similar_rows(sizes: Floats) -> Classes:
    """Return the narrowest classes in which a row has several others to trade places with."""
    means = _totals(sizes) / len(sizes)
    for width in _WIDTHS:
        cells = np.zeros(len(sizes), np.int64)
        for column, mean in zip(sizes.T, means, strict=True):
            bands, _, numbers = number_values(np.floor(column / max(width * mean, 1)).astype(np.int64))
            cells = number_values(cells).numbers.astype(np.int64) * len(bands) + numbers
        classes = sort_array(cells, "lengths")
        if len(sizes) >= _ROWS_PER_CLASS * len(classes.labels):
            break
    return classes


class BudgetPacks(FixedRule):
    """Items are the rows in order of class. `ranks` goes by the first budget."""

    def __init__(self, budgets: list[tuple[Column, int]], most: int, cost: Cost, shuffle: bool) -> None:
        rows = len(budgets[0][0])
        counting = [(np.ones(rows, np.int8), most)] if most < rows else []
        columns, capacities = zip(*budgets, *counting, strict=True)
        sizes = np.stack(columns, axis=1, dtype=np.float64)
        limits = np.array(capacities, np.float64)
        pack_of = _pack_all(sizes, limits, cost.even)
        by_cost = by_squares(pack_of, np.square(sizes[:, 0])) if cost.ranks > 1 else ABSENT
        counts = np.bincount(pack_of).astype(np.int64)
        order = BatchOrder(len(counts), shuffle, cost.ranks, by_cost)
        super().__init__("packed", rows, counts, order, cost, short_batches=None)
        self._rooms = limits - np.stack([np.bincount(pack_of, column) for column in sizes.T], axis=1)
        _, self._class_offsets, self._rows, _ = _similar_rows(sizes)
        self._item_sizes = sizes.take(self._rows, axis=0)
        self._pack_of = pack_of.take(self._rows)
        self._settings = *capacities, cost.ranks, cost.even, shuffle

    def identity(self) -> Identity:
        return "packed under budgets", self._rows, self._item_sizes.ravel(), *self._settings

    def open(self, seed: int, epoch: int) -> BatchReader:
        pack_of = self._pack_of.copy()
        if self._order.shuffle:
            key = derive_key(_TRADES, seed, epoch)
            trade_places(self._class_offsets, self._item_sizes, key, self._rooms.copy(), pack_of)
        _, offsets, rows, _ = sort_codes(pack_of, 0, len(self))
        gather(self._rows, rows)
        return lambda positions: take_batches(rows, offsets, self._order.look_up(seed, epoch, positions))
