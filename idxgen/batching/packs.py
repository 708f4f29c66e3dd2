"""Packs for padding-free training."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ..arithmetic import offsets_of
from ..core.calls import recorded
from ..core.plan import BatchPlan, FlatPlan
from ..fingerprint import Identity
from ..inputs.aliases import Columns, NumberOrSpan
from ..inputs.arguments import MAX_LENGTH, flag, integer
from ..inputs.containers import Column
from ..inputs.lengths import sort_lengths
from ..inputs.numbering import count_values
from ..kernels.keys import derive_key, purpose
from ..kernels.words import ABSENT, Floats, Ints
from .budget_input import read_budgets
from .budgets import BudgetPacks
from .even_packing import Limits, pack_evenly
from .fixed import Slots
from .order import BatchOrder
from .packing import Packing, by_squares, loosen, pack, spread
from .rule import Cost, read_ranks
from .scanning.batcher import LengthBatcher, Ragged, shuffled_range
from .scanning.plan import scanned
from .scanning.sources import check_no_length, check_source

_FEW_DRAWS = 2**16  # In a longer epoch, rows seldom even meet in a window twice.
_TRADES = purpose("even packs trades")


class _Packer(LengthBatcher):
    def __init__(self, lengths: Column, capacity: int, most: int, cost: Cost, draws: int) -> None:
        super().__init__(lengths)
        self._capacity = capacity
        self._meets_again = draws <= _FEW_DRAWS
        self.settings = "packed", capacity, most, cost.ranks, *_even_word(cost)
        self.most = most
        self.cost = cost

    def _pack(self, lengths: Floats, copies: Ints) -> Packing:
        classes = lengths.astype(np.int64), offsets_of(copies)
        if self.cost.even:
            return pack_evenly(*classes, Limits(self._capacity, self.most, apart=True), rounds_up=self._meets_again)
        packing = pack(*classes, self._capacity, self.most, apart=True)
        return spread(packing, self._capacity, self.most, packing.packs, apart=True) if self._meets_again else packing

    def shares(self, lengths: Floats) -> list[Floats]:
        return [np.maximum(lengths / self._capacity, 1 / self.most), self.share_among_equals(lengths, self._capacity)]

    def count(self, lengths: Floats, copies: Ints) -> int:
        return self._pack(lengths, copies).packs

    def cut(self, lengths: Floats, copies: Ints, key: int) -> Ragged:
        packing = self._pack(lengths, copies)
        offsets, items = packing.tables()
        places = np.arange(len(copies), dtype=np.int64)
        if self.cost.even and self._meets_again:  # Rows of one rounded length and as many copies trade places.
            shuffled = shuffled_range(len(copies), derive_key(_TRADES, key, 0))
            places[np.lexsort((copies, packing.lengths))] = np.lexsort((shuffled, copies, packing.lengths))
        return places.repeat(copies).take(items), offsets

    def by_cost(self, batches: Ragged) -> Ints:
        rows, offsets = batches
        return by_squares(
            np.arange(len(offsets) - 1, dtype=np.int64).repeat(np.diff(offsets)), np.square(self.lengths_of(rows))
        )


def _even_word(cost: Cost) -> Identity:
    return ("even",) if cost.even else ()


def _lay_out(lengths: Column, capacity: int, most: int, cost: Cost, shuffle: bool) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the offsets of the classes and of the packs, the slots pack after pack, and the packs by cost."""
    distinct, counts = count_values(lengths)
    if cost.even:
        packing = pack_evenly(distinct, offsets_of(counts), Limits(capacity, most, apart=False), rounds_up=shuffle)
    else:
        packing = pack(distinct, offsets_of(counts), capacity, most)
        packing = loosen(packing, capacity, most) if shuffle else packing
    by_cost = packing.by_cost() if cost.ranks > 1 else ABSENT
    return packing.offsets, *packing.tables(), by_cost


def _pack_every_row(lengths: Column, capacity: int, most: int, cost: Cost, shuffle: bool) -> BatchPlan:
    # The rows are sorted last, so that their table and the packing's working arrays never take memory together.
    offsets, cuts, slots, by_cost = _lay_out(lengths, capacity, most, cost, shuffle)
    by_length, distinct = sort_lengths(lengths)
    order = BatchOrder(len(cuts) - 1, shuffle, cost.ranks, by_cost)
    narrow = lengths.astype(np.min_scalar_type(int(distinct[-1])))  # Less to keep and to hash.
    identity = "packed", narrow, capacity, most, cost.ranks, shuffle, *_even_word(cost)
    _, members = by_length.tables()
    return Slots(identity, len(lengths), (offsets, members), (cuts[:-1], cuts[1:]), slots, order, cost)


@recorded(columns=["lengths"])
def packed(
    lengths: Columns,
    *,
    capacity: Mapping[Any, NumberOrSpan] | NumberOrSpan,
    max_items: int | None = None,
    source: FlatPlan | None = None,
    num_batches: int | Literal["all"] | None = None,
    window: int | None = None,
    ranks: int = 1,
    even: bool = False,
    shuffle: bool = True,
    check: bool = True,
) -> BatchPlan:
    """Give every row once, in packs whose lengths sum to at most `capacity`, for training without padding.

    Each epoch, rows trade places with others of about their length, and the packs are shuffled.

    Args:
        lengths: a whole number for each row. For several budgets, a mapping or frame with such a column for each.
        capacity: the limit, or a mapping with one for each budget. `ranks` goes by its first.
        max_items: the most rows in a pack.
        source: a flat plan over the same rows, whose draws the packs then hold. It needs a single budget.
        num_batches: with a source, the length: a count, or "all".
        window: with a source, how many draws are packed together.
        ranks: how many consecutive packs get about the same sum of squared lengths.
        even: whether each pack holds long and short rows together, so that steps look like the data. It costs up to
            a point of fill. Without it, the packs are as full as best-fit decreasing.
        shuffle: whether epochs differ.
        check: whether to refuse a length that would repeat or lose much of a source's data.

    Raises:
        ValueError: for a row that is longer than the capacity.

    >>> plan = packed([7, 3, 6, 4], capacity=10, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[1, 0], [3, 2]]
    """
    budgets = read_budgets(lengths, capacity)
    column, whole_capacity = budgets[0]
    most = MAX_LENGTH if max_items is None else integer(max_items, "max_items", 1)
    cost = Cost(padded=False, budget=whole_capacity, ranks=read_ranks(ranks), even=flag(even, "even"))
    shuffle = flag(shuffle, "shuffle")
    check = flag(check, "check")
    if source is None:
        check_no_length(num_batches, "lengths", window)
        if len(budgets) > 1:
            return BudgetPacks(budgets, most, cost, shuffle)
        return _pack_every_row(column, whole_capacity, most, cost, shuffle)
    if len(budgets) > 1:
        raise TypeError(
            "several budgets take no source. Pack each dataset by itself and mix the packs, or pack the rows that one "
            "epoch draws: packed({name: column[rows], ...}, capacity=...).over(rows)"
        )
    check_source(source, len(column), "lengths")
    packer = _Packer(column, whole_capacity, most, cost, len(source))
    return scanned(packer, source, num_batches, shuffle, check, window)
