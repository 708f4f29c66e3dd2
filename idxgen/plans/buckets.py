"""Batches of items of similar length."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..groups import Groups
from ..inputs.arguments import flag, integer, number
from ..inputs.columns import amounts, refuse_rows
from ..kernels.buckets import bucket_batches, cut_batches, cut_pools
from ..kernels.lookup import build_guide
from ..kernels.words import Floats
from ..layout import Layout
from ..plan import BatchPlan
from ..shard import BatchReader

_LONGEST = 2**53  # Whole lengths are exact as floats up to here.


class _Bucketed(BatchPlan):
    _name = "bucketed"

    def __init__(self, by_length: Groups, lengths: Floats, most: int, budget: float, shuffle: bool) -> None:
        offsets, self._dataset_size = by_length._offsets, by_length.dataset_size
        cuts = np.empty(self._dataset_size + 1, np.int64)
        self._length = cut_batches(lengths, offsets, most, budget, cuts)
        cuts.resize(self._length + 1, refcheck=False)
        self._batch_sizes = cuts[1:] - cuts[:-1]
        self._largest = int(self._batch_sizes.max())
        # With few batches, neighbours differ more in length, so pools are smaller.
        pool_size, pools = min(max(self._length // 100, 2), 4), np.empty(self._length, np.int64)
        pool_offsets, self._pool_groups = cut_pools(lengths, offsets, cuts, budget, pool_size, pools)
        self._needs_seed = self._needs_epoch = shuffle
        self._default_tail = "pad" if shuffle else "exact"
        self._by_length, self._guide = by_length, build_guide(offsets)
        self._law = by_length._members, cuts, pools, pool_offsets, shuffle

    def _identity(self) -> tuple[Any, ...]:
        return "bucketed", self._by_length._offsets, *self._law

    def _most_indices(self) -> int:
        return self.reach

    def _count_whole(self, layout: Layout) -> int | None:
        if not self._needs_seed or layout.size == layout.total or self._length * self._largest == self.reach:
            return int(self._batch_sizes[layout.positions(0, layout.size)].sum())
        return None

    def _open(self, seed: int, epoch: int) -> BatchReader:
        return partial(
            bucket_batches, self._by_length._offsets, self._guide, self._pool_groups, *self._law, seed, epoch
        )


def bucketed(
    lengths: Any, *, batch_size: int | None = None, max_tokens: float | None = None, shuffle: bool = True
) -> BatchPlan:
    """Every item once, in batches of similar length. Lengths are token counts, or durations.

    A batch has at most `batch_size` items, and its count times its longest is at most `max_tokens`; give one
    or both. Batch sizes are cut once from the sorted lengths. Each epoch reshuffles the items among a few
    neighbouring batches and among equal lengths, and shuffles the batches. Unshuffled, they ascend.

    >>> plan = bucketed([8, 1, 8, 1, 8, 1], max_tokens=8, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[1, 3, 5], [0], [2], [4]]
    """
    if batch_size is None and max_tokens is None:
        raise TypeError("bucketed needs batch_size, max_tokens or both")
    column, longest = amounts(lengths, "lengths")
    most = len(column) if batch_size is None else min(integer(batch_size, "batch_size", 1), len(column))
    budget = math.inf if max_tokens is None else float(number(max_tokens, "max_tokens", 0, _LONGEST - 1))
    if longest > min(budget, _LONGEST):
        rule = "be at most 2^53" if max_tokens is None else f"be at most max_tokens={max_tokens}"
        refuse_rows(column > min(budget, _LONGEST), column, "lengths", rule)
    counts = column.astype(np.int64)
    if (counts == column).all():
        by_length = Groups(counts)
        distinct = by_length._classes.astype(np.float64)
    else:  # Non-negative floats sort as their bits do, once -0.0 is gone.
        by_length = Groups((column + 0.0).view(np.int64))
        distinct = by_length._classes.view(np.float64)
    return _Bucketed(by_length, distinct, most, budget, flag(shuffle, "shuffle"))
