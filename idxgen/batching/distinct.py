"""Batches in which no two rows share a key. Construction finds one answer, and each epoch shuffles it by safe swaps."""

from bisect import bisect_left
from itertools import count
from typing import Any

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.calls import recorded
from ..core.plan import BatchPlan
from ..core.shard import Batches, BatchReader
from ..core.stream import take_batches
from ..fingerprint import Identity
from ..inputs.arguments import flag, integer
from ..inputs.shared_keys import SharedKeys, read_shared_keys
from ..inputs.sorting import sort_codes
from ..kernels.distinct import LEFT_OUT, Keys, fill_batches, trade_batches
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import gather
from ..kernels.ragged import shuffle_batches
from ..kernels.words import Ints
from .fixed import FixedRule, check_one_full_batch
from .order import BatchOrder

_KEY_TRADES = purpose("distinct trades within a key")
_TRADES = purpose("distinct trades")
_WITHIN = purpose("distinct order within a batch")


class _Search:
    """It numbers the rows from the hardest to place: by their commonest key, and then those that share none."""

    def __init__(self, shared: SharedKeys, batch_size: int, check: bool) -> None:
        self._shared = shared
        self._batch_size = batch_size
        self._check = check
        firsts = np.flatnonzero(np.diff(shared.owners, prepend=-1)).astype(np.int64)
        _, offsets, order, _ = sort_codes(shared.numbers.take(firsts), 0, len(shared.counts))
        self._rows_by_key = np.diff(offsets)
        tied = shared.owners.take(firsts.take(order))
        is_free = np.ones(shared.rows, bool)
        is_free[tied] = False
        self.rows: Ints = np.append(tied, np.flatnonzero(is_free))
        listed, row_offsets = take_batches(shared.numbers, np.append(firsts, len(shared.owners)), order)
        self._tables = row_offsets, listed, 2 * offsets_of(shared.counts)

    def _attempt(self, sizes: Ints) -> tuple[Keys, Ints, int]:
        """Return the keys' tables, each row's batch, and how many places stay empty."""
        keys = *self._tables, np.zeros(2 * len(self._shared.owners), np.int64)
        rooms = sizes.copy()
        batch_of = np.empty_like(self.rows)
        fill_batches(keys, rooms, batch_of)
        return keys, batch_of, int(rooms.sum())

    def for_every_row(self) -> tuple[Keys, Ints, Ints]:
        """Return the keys' tables, each row's batch, and the sizes of as few batches as it can fill evenly."""
        rows = self._shared.rows
        batches = max(divide_up(rows, self._batch_size), int(self._shared.counts.max(initial=0)))
        for failures in count():
            if 2 * rows < batches * min(self._batch_size, rows):
                self._refuse(f"batches would hold at most {rows / batches:.3g} rows of batch_size={self._batch_size}")
            sizes = rows // batches + (np.arange(batches, dtype=np.int64) < rows % batches)
            keys, batch_of, empty = self._attempt(sizes)
            if not empty:
                break
            batches = min(batches + max(divide_up(empty * batches, rows), _least_step(failures)), rows)
        return keys, batch_of, sizes

    def for_full_batches(self) -> tuple[Keys, Ints, Ints]:
        """Return the same for as many full batches as it can fill."""
        rows = self._shared.rows
        size = self._batch_size
        free = rows - int(self._rows_by_key.sum())

        def are_too_many(batches: int) -> bool:
            return free + int(np.minimum(self._rows_by_key, batches).sum()) < batches * size

        batches = bisect_left(range(rows // size + 1), True, key=are_too_many) - 1
        for failures in count():
            if 2 * batches * size <= rows:
                self._refuse(f"each epoch would leave out {rows - batches * size} rows or more to fill its batches")
            sizes = np.full(batches, size, np.int64)
            keys, batch_of, empty = self._attempt(sizes)
            if not empty:
                break
            batches = max(batches - max(divide_up(empty, size), _least_step(failures)), 0)
        return keys, batch_of, sizes

    def _refuse(self, fault: str) -> None:
        if self._check:
            rows, _, _, counts, commonest = self._shared
            raise ValueError(
                f"keys clash too often: the commonest, {commonest!r:.80}, is in {counts[0]} of {rows} rows, and "
                f"{fault}. If that key means nothing, make it None. Otherwise lower batch_size, or keep fewer of its "
                "rows. To build the plan all the same, pass check=False"
            )


def _least_step(failures: int) -> int:
    """Steps grow, so that even a hard search ends after a few attempts."""
    return 1 << failures // 2


class _Distinct(FixedRule):
    def __init__(self, shared: SharedKeys, batch_size: int, drop_last: bool, check: bool) -> None:
        search = _Search(shared, batch_size, check)
        self._keys, self._batch_of, sizes = search.for_full_batches() if drop_last else search.for_every_row()
        self._rows = search.rows
        self._settings = batch_size, drop_last
        advice = "pass drop_last=True to distinct" if (sizes < batch_size).any() else None
        super().__init__("distinct", shared.rows, sizes, BatchOrder(len(sizes), True), None, advice)

    def identity(self) -> Identity:
        offsets, listed, _, _ = self._keys
        return "distinct", self._rows, offsets, listed, *self._settings

    def open(self, seed: int, epoch: int) -> BatchReader:
        offsets, listed, regions, marks = self._keys
        keys = offsets, listed, regions, marks.copy()
        batch_of = self._batch_of.copy()
        trade_batches(keys, derive_key(_KEY_TRADES, seed, epoch), True, batch_of)
        trade_batches(keys, derive_key(_TRADES, seed, epoch), False, batch_of)
        _, cuts, rows, _ = sort_codes(batch_of, LEFT_OUT, len(self) + 1)
        gather(self._rows, rows)
        cuts = cuts[-len(self) - 1 :]  # Any rows that are left out come first.

        def read(positions: Ints) -> Batches:
            numbers = self._order.look_up(seed, epoch, positions)
            indices, batch_offsets = take_batches(rows, cuts, numbers.copy())
            shuffle_batches(derive_key(_WITHIN, seed, epoch), numbers, batch_offsets, indices)
            return indices, batch_offsets

        return read


@recorded(columns=["keys"])
def distinct(keys: Any, *, batch_size: int, drop_last: bool = False, check: bool = True) -> BatchPlan:
    """Give every row once, in batches in which no two rows share a key, as in-batch negatives need.

    There are as few batches as it can find, about equally full, and each epoch has new ones. A key that is in n rows
    needs n batches.

    Args:
        keys: a column, a mapping or frame of several columns, or a column of lists. All share one space, so one
            row's anchor clashes with another's positive. Missing values and repeats within a row clash with nothing.
        batch_size: the most rows in a batch.
        drop_last: whether to give only full batches. The rows that are left out change each epoch.
        check: whether to refuse keys that clash too often.

    Raises:
        ValueError: with `check`, if batches would be under half full, or half the rows left out.

    >>> pairs = {"anchor": ["a", "a", "b", "c"], "positive": ["x", "y", "x", "y"]}
    >>> sorted(sorted(batch.tolist()) for batch in distinct(pairs, batch_size=2).shard(seed=0, epoch=0))
    [[0, 3], [1, 2]]
    """
    batch_size = integer(batch_size, "batch_size", 1)
    drop_last = flag(drop_last, "drop_last")
    check = flag(check, "check")
    shared = read_shared_keys(keys)
    if drop_last:
        check_one_full_batch(batch_size, shared.rows)
    return _Distinct(shared, batch_size, drop_last, check)
