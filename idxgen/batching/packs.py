"""Packs for padding-free training."""

from typing import Any, Literal

import numpy as np

from ..arithmetic import offsets_of
from ..core.calls import recorded
from ..core.plan import BatchPlan, FlatPlan
from ..inputs.arguments import MAX_LENGTH, flag, integer
from ..inputs.columns import refuse_rows
from ..inputs.containers import Column
from ..inputs.lengths import read_lengths, sort_lengths
from ..inputs.numbering import count_values, is_whole
from ..kernels.words import ABSENT, Floats, Ints
from .fixed import Slots
from .order import BatchOrder
from .packing import Packing, by_squares, loosen, pack, spread
from .rule import Cost, read_ranks
from .scanning.batcher import LengthBatcher, Ragged
from .scanning.plan import scanned
from .scanning.sources import check_no_length, check_source

_FEW_DRAWS = 2**16  # In a longer epoch, rows seldom even meet in a window twice.


class _Packer(LengthBatcher):
    def __init__(self, lengths: Column, capacity: int, most: int, cost: Cost, draws: int) -> None:
        super().__init__(lengths)
        self._capacity = capacity
        self._spreads = draws <= _FEW_DRAWS
        self.settings = "packed", capacity, most, cost.ranks
        self.most = most
        self.cost = cost

    def _pack(self, lengths: Floats, copies: Ints) -> Packing:
        packing = pack(lengths.astype(np.int64), offsets_of(copies), self._capacity, self.most, apart=True)
        return spread(packing, self._capacity, self.most, packing.packs, apart=True) if self._spreads else packing

    def shares(self, lengths: Floats) -> list[Floats]:
        return [np.maximum(lengths / self._capacity, 1 / self.most), self.share_among_equals(lengths, self._capacity)]

    def count(self, lengths: Floats, copies: Ints) -> int:
        return self._pack(lengths, copies).packs

    def cut(self, lengths: Floats, copies: Ints, key: int) -> Ragged:
        offsets, items = self._pack(lengths, copies).tables()
        return np.arange(len(copies), dtype=np.int64).repeat(copies).take(items), offsets

    def by_cost(self, batches: Ragged) -> Ints:
        rows, offsets = batches
        return by_squares(
            np.arange(len(offsets) - 1, dtype=np.int64).repeat(np.diff(offsets)), np.square(self.lengths_of(rows))
        )


def _lay_out(lengths: Column, capacity: int, most: int, ranks: int, shuffle: bool) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the offsets of the classes and of the packs, the slots pack after pack, and the packs by cost."""
    distinct, counts = count_values(lengths)
    packing = pack(distinct, offsets_of(counts), capacity, most)
    if shuffle:
        packing = loosen(packing, capacity, most)
    by_cost = packing.by_cost() if ranks > 1 else ABSENT
    return packing.offsets, *packing.tables(), by_cost


def _pack_every_row(lengths: Column, capacity: int, most: int, cost: Cost, shuffle: bool) -> BatchPlan:
    # The rows are sorted last, so that their table and the packing's working arrays never take memory together.
    offsets, cuts, slots, by_cost = _lay_out(lengths, capacity, most, cost.ranks, shuffle)
    by_length, distinct = sort_lengths(lengths)
    order = BatchOrder(len(cuts) - 1, shuffle, cost.ranks, by_cost)
    narrow = lengths.astype(np.min_scalar_type(int(distinct[-1])))  # Less to keep and to hash.
    identity = "packed", narrow, capacity, most, cost.ranks, shuffle
    _, members = by_length.tables()
    return Slots(identity, len(lengths), (offsets, members), (cuts[:-1], cuts[1:]), slots, order, cost)


@recorded(columns=["lengths"])
def packed(
    lengths: Any,
    *,
    capacity: Any,
    max_items: int | None = None,
    source: FlatPlan | None = None,
    num_batches: int | Literal["all"] | None = None,
    ranks: int = 1,
    shuffle: bool = True,
    check: bool = True,
) -> BatchPlan:
    """Every row once, in packs whose whole lengths sum to at most `capacity`, as full as best-fit decreasing.

    A pack holds at most `max_items` rows. Each epoch, rows trade places with others of about their length, and
    the packs are shuffled. With `ranks`, that many consecutive packs have about the same sum of squared lengths.
    With `source`, a flat plan over the same rows, the packs hold its draws, and `num_batches` can set the length:
    a count, or "all". With `check`, a length that would repeat or lose much of the data is refused.

    >>> plan = packed([7, 3, 6, 4], capacity=10, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[1, 0], [3, 2]]
    """
    if capacity is None:
        raise TypeError("capacity must be a number, got None")
    column, limit = read_lengths(lengths, capacity, "capacity")
    if not is_whole(column):
        refuse_rows(np.floor(column) != column, column, "lengths", "be whole numbers, such as np.ceil(lengths)")
    whole_capacity = integer(limit, "capacity", 1)
    most = MAX_LENGTH if max_items is None else integer(max_items, "max_items", 1)
    cost = Cost(padded=False, budget=whole_capacity, ranks=read_ranks(ranks))
    shuffle = flag(shuffle, "shuffle")
    check = flag(check, "check")
    if source is None:
        check_no_length(num_batches, "lengths")
        return _pack_every_row(column, whole_capacity, most, cost, shuffle)
    check_source(source, len(column), "lengths")
    return scanned(_Packer(column, whole_capacity, most, cost, len(source)), source, num_batches, shuffle, check)
