"""Batches of items of similar length."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..core.description import CHUNK, Description
from ..core.layout import Layout
from ..core.plan import BatchPlan
from ..core.shard import BatchReader
from ..fingerprint import Identity
from ..inputs.arguments import flag, integer, number
from ..inputs.columns import read_non_negative, refuse_rows
from ..inputs.groups import Groups
from ..kernels.buckets import bucket_batches, cut_batches, cut_pools
from ..kernels.lookup import build_guide
from ..kernels.words import Floats

_LONGEST = 2**53  # Whole lengths are exact as floats up to here.


class _Bucketed(BatchPlan):
    def __init__(self, by_length: Groups, lengths: Floats, most: int, budget: float, shuffle: bool) -> None:
        rows = by_length.dataset_size
        self._offsets, self._members = by_length.tables()
        self._guide = build_guide(self._offsets)
        self._shuffle = shuffle
        self._cuts = np.empty(rows + 1, np.int64)
        batches = cut_batches(lengths, self._offsets, most, budget, self._cuts)
        self._cuts.resize(batches + 1, refcheck=False)
        self._batch_sizes = self._cuts[1:] - self._cuts[:-1]
        pool_size = min(max(batches // 100, 2), 4)  # With few batches, neighbours differ more in length.
        self._pools = np.empty(batches, np.int64)
        self._pool_offsets, self._pool_groups = cut_pools(
            lengths, self._offsets, self._cuts, budget, pool_size, self._pools
        )
        largest = int(self._batch_sizes.max())
        description = Description(
            "bucketed",
            length=batches,
            dataset_size=rows,
            needs_seed=shuffle,
            needs_epoch=shuffle,
            default_tail="pad" if shuffle else "exact",
            batch_size=largest,
            chunk=CHUNK * batches // rows * largest,  # CHUNK indices on average.
        )
        super().__init__(description)

    def identity(self) -> Identity:
        return "bucketed", self._offsets, self._members, self._cuts, self._pools, self._pool_offsets, self._shuffle

    def count_indices(self, layout: Layout) -> int | None:
        all_full = len(self) * self.description.batch_size == self.dataset_size
        if all_full or not self._shuffle or layout.size == layout.total:
            return int(self._batch_sizes[layout.positions(0, layout.size)].sum())
        return None

    def open(self, seed: int, epoch: int) -> BatchReader:
        by_length = self._offsets, self._guide, self._pool_groups, self._members
        batches = self._cuts, self._pools, self._pool_offsets
        return partial(bucket_batches, *by_length, *batches, self._shuffle, seed, epoch)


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
    column, longest = read_non_negative(lengths, "lengths")
    most = len(column) if batch_size is None else min(integer(batch_size, "batch_size", 1), len(column))
    budget = math.inf if max_tokens is None else float(number(max_tokens, "max_tokens", 0, _LONGEST - 1))
    if longest > min(budget, _LONGEST):
        rule = "be at most 2^53" if max_tokens is None else f"be at most max_tokens={max_tokens}"
        refuse_rows(column > min(budget, _LONGEST), column, "lengths", rule)
    counts = column.astype(np.int64)
    if (counts == column).all():
        by_length = Groups(counts)
        distinct = by_length.classes.astype(np.float64)
    else:  # Non-negative floats sort as their bits do, once -0.0 is gone.
        by_length = Groups((column + 0.0).view(np.int64))
        distinct = by_length.classes.view(np.float64)
    return _Bucketed(by_length, distinct, most, budget, flag(shuffle, "shuffle"))
