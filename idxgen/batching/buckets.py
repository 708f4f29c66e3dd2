"""Batches of items of similar length."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ..arithmetic import divide_up
from ..core.calls import recorded
from ..core.plan import BatchPlan, FlatPlan
from ..core.shard import BatchReader
from ..fingerprint import Identity
from ..inputs.aliases import NumberColumn, NumberOrSpan
from ..inputs.arguments import MAX_LENGTH, flag, integer
from ..inputs.containers import Column
from ..inputs.lengths import read_lengths, sort_lengths
from ..kernels.buckets import bucket_batches, cut_batches, cut_pools
from ..kernels.copies import cut_window, trade_entries
from ..kernels.lookup import build_guide
from ..kernels.words import ABSENT, Floats, Ints
from .fixed import FixedRule
from .order import BatchOrder, turn_of
from .rule import Cost, read_ranks
from .scanning.batcher import NO_BATCHES, LengthBatcher, Ragged
from .scanning.plan import scanned
from .scanning.sources import check_no_length, check_source


class _Limits(NamedTuple):
    batch_size: int | None
    budget: float
    multiple_of: int
    drop_last: bool

    @property
    def most(self) -> int:
        return self.batch_size or MAX_LENGTH

    @property
    def by_size_alone(self) -> bool:
        return self.budget == np.inf and self.multiple_of == 1

    def advice(self) -> str | None:
        """What to do for full batches, if a size was asked for."""
        if self.batch_size is None:
            return None
        return "pass drop_last=True to bucketed" + (
            "" if self.by_size_alone else ", without max_tokens and multiple_of"
        )


def _pool_size(batches: int) -> int:
    """How many neighbouring batches trade items. With few batches, neighbours differ more in length."""
    return min(max(batches // 100, 2), 4)


class _Bucketed(FixedRule):
    def __init__(self, column: Column, limits: _Limits, cost: Cost, shuffle: bool) -> None:
        rows = len(column)
        by_length, lengths = sort_lengths(column)
        self._offsets, self._members = by_length.tables()
        self._guide = build_guide(self._offsets)
        self._cuts = np.empty(rows + 1, np.int64)
        most = min(limits.most, rows)
        batches = cut_batches(lengths, self._offsets, most, limits.budget, limits.multiple_of, self._cuts)
        self._dropped = rows % limits.most if limits.drop_last else 0
        batches -= self._dropped > 0
        self._cuts.resize(batches + 1, refcheck=False)
        self._pools = np.empty(batches, np.int64)
        self._pool_offsets, self._pool_groups = cut_pools(
            lengths, self._offsets, self._cuts, limits.budget, _pool_size(batches), self._pools
        )
        if self._dropped:  # The pools shift from epoch to epoch, so none keeps to one length.
            self._pool_groups[:] = -1
        sizes = self._cuts[1:] - self._cuts[:-1]
        by_cost = ABSENT
        if cost.ranks > 1:
            by_cost = np.lexsort((sizes, self._offsets.searchsorted(self._cuts[1:])))
        advice = limits.advice() if (sizes < limits.most).any() else None
        super().__init__("bucketed", rows, sizes, BatchOrder(batches, shuffle, cost.ranks, by_cost), cost, advice)

    def identity(self) -> Identity:
        order = self._order
        tables = self._offsets, self._members, self._cuts, self._pools, self._pool_offsets
        return "bucketed", *tables, order.shuffle, *([order.ranks] if order.ranks > 1 else [])

    def open(self, seed: int, epoch: int) -> BatchReader:
        shuffle = self._order.shuffle
        gap = int(self._cuts[-1])  # Where the dropped rows lie, among all in order of length.
        if self._dropped and shuffle:
            gap = turn_of(seed, epoch, gap // self._dropped + 1) * self._dropped
        by_length = self._offsets, self._guide, self._pool_groups, self._members
        cuts = self._cuts, self._pools, self._pool_offsets
        read = partial(bucket_batches, *by_length, *cuts, gap, self._dropped, shuffle, seed, epoch)
        return lambda positions: read(self._order.look_up(seed, epoch, positions))


class _Bucketer(LengthBatcher):
    """By size alone, the draws beyond a window's last full batch wait for the next window."""

    def __init__(self, column: Column, limits: _Limits, cost: Cost, draws: int) -> None:
        super().__init__(column)
        self._limits = limits
        self.settings = "bucketed", limits.most, limits.budget, limits.multiple_of, limits.drop_last, cost.ranks
        self.most = limits.most if limits.drop_last else min(limits.most, draws)
        self.cost = cost
        self.drop_last = limits.drop_last
        self.most_waiting = self.most if limits.by_size_alone else 0
        self.all_full = limits.drop_last or (limits.by_size_alone and draws % limits.most == 0)
        self.short_batches = None if self.all_full else limits.advice()

    def form(self, draws: Ints, key: int, flush: bool) -> tuple[Ragged, Ints]:
        ready = len(draws) - len(draws) % self.most if self._limits.by_size_alone and not flush else len(draws)
        return super().form(draws[:ready], key, flush)[0] if ready else NO_BATCHES, draws[ready:]

    def shares(self, lengths: Floats) -> list[Floats]:
        return [self.share_among_equals(lengths, self._limits.budget)]

    def cut(self, lengths: Floats, copies: Ints, key: int) -> Ragged:
        entries = np.empty(copies.sum(), np.int64)
        offsets = cut_window(lengths, copies, self.most, self._limits.budget, self._limits.multiple_of, entries)
        trade_entries(lengths, copies, offsets, self._limits.budget, _pool_size(len(offsets) - 1), key, entries)
        return entries, offsets

    def by_cost(self, batches: Ragged) -> Ints:
        rows, offsets = batches
        return np.lexsort((np.diff(offsets), np.maximum.reduceat(self.lengths_of(rows), offsets[:-1])))

    def exact_batches(self, draws: int) -> int | None:
        if not self._limits.by_size_alone:
            return None
        return draws // self.most if self.drop_last else divide_up(draws, self.most)


@recorded(columns=["lengths"])
def bucketed(
    lengths: NumberColumn,
    *,
    batch_size: int | None = None,
    max_tokens: NumberOrSpan | None = None,
    source: FlatPlan | None = None,
    num_batches: int | Literal["all"] | None = None,
    window: int | None = None,
    ranks: int = 1,
    multiple_of: int = 1,
    drop_last: bool = False,
    shuffle: bool = True,
    check: bool = True,
) -> BatchPlan:
    """Give every item once, in batches of similar length.

    Batch sizes are cut once from the sorted lengths. Each epoch reshuffles the items among a few neighbouring batches
    and among equal lengths, and shuffles the batches. Unshuffled, they ascend.

    Args:
        lengths: a token count or a duration for each row.
        batch_size: the most items in a batch.
        max_tokens: the limit on a batch's count times its longest length.
        source: a flat plan over the same rows, whose draws the batches then hold.
        num_batches: with a source, the length: a count, or "all".
        window: with a source, how many draws are batched together.
        ranks: how many consecutive batches cost about the same.
        multiple_of: rounds batch sizes down to a multiple of this, wherever that many items fit and are left.
        drop_last: whether to give only full batches.
        check: whether to refuse a length that would repeat or lose much of a source's data.

    Raises:
        TypeError: with neither `batch_size` nor `max_tokens`, and for `drop_last` with `max_tokens` or `multiple_of`.
        ValueError: for a row that is longer than `max_tokens`.

    >>> plan = bucketed([8, 1, 8, 1, 8, 1], max_tokens=8, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[1, 3, 5], [0], [2], [4]]
    """
    if batch_size is None and max_tokens is None:
        raise TypeError("bucketed needs batch_size, max_tokens or both")
    column, budget = read_lengths(lengths, max_tokens, "max_tokens")
    size = None if batch_size is None else integer(batch_size, "batch_size", 1)
    limits = _Limits(size, budget, integer(multiple_of, "multiple_of", 1), flag(drop_last, "drop_last"))
    if limits.drop_last and (max_tokens is not None or limits.multiple_of > 1):
        raise TypeError(
            f"drop_last needs batch_size alone, got max_tokens={max_tokens} and multiple_of={multiple_of}. Under a "
            "budget, batch sizes differ anyway: leave drop_last out"
        )
    cost = Cost(budget=budget if size is None else np.inf, ranks=read_ranks(ranks))
    shuffle = flag(shuffle, "shuffle")
    check = flag(check, "check")
    if source is None:
        check_no_length(num_batches, "lengths", window)
        return _Bucketed(column, limits, cost, shuffle)
    check_source(source, len(column), "lengths")
    return scanned(_Bucketer(column, limits, cost, len(source)), source, num_batches, shuffle, check, window)
