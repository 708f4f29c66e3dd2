"""Finding batches in which no two rows share a key."""

from bisect import bisect_left
from itertools import count
from typing import NamedTuple

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.stream import take_batches
from ..inputs.shared_keys import SharedKeys
from ..inputs.sorting import sort_codes
from ..kernels.distinct import LEFT_OUT, Keys, fill_batches
from ..kernels.words import ABSENT, Ints


class Answer(NamedTuple):
    """It has the keys' tables, each item's batch, each batch's size, and how many of those places stay empty."""

    keys: Keys
    batch_of: Ints
    sizes: Ints
    empty: int


class Clashes(NamedTuple):
    """The rows as items, numbered by their commonest key. Those that share no key come last.

    Attributes:
        rows: the row of each item.
        tables: the first three of the kernels' `Keys`.
        hardest_first: the items, by how many other rows have each of their keys.
    """

    rows: Ints
    tables: tuple[Ints, Ints, Ints]
    hardest_first: Ints

    @classmethod
    def of(cls, shared: SharedKeys) -> "Clashes":
        firsts = np.flatnonzero(np.diff(shared.owners, prepend=-1)).astype(np.int64)
        order = sort_codes(shared.numbers.take(firsts), 0, len(shared.counts)).members
        tied = shared.owners.take(firsts.take(order))
        is_free = np.ones(shared.rows, bool)
        is_free[tied] = False
        listed, offsets = take_batches(shared.numbers, np.append(firsts, len(shared.owners)), order)
        clashes = np.diff(offsets_of(shared.counts.take(listed) - 1).take(offsets))
        hardest_first = np.arange(shared.rows, dtype=np.int64)
        hardest_first[: len(tied)] = np.argsort(-clashes, kind="stable")
        rows = np.append(tied, np.flatnonzero(is_free))
        return cls(rows, (offsets, listed, 2 * offsets_of(shared.counts)), hardest_first)

    def fill(self, sizes: Ints, first: Ints = ABSENT) -> Answer:
        """Fill batches of these sizes, beginning with the `first` items."""
        order = self.hardest_first
        if len(first):
            order = np.append(first, order[~np.isin(order, first, kind="table")])
        keys = *self.tables, np.zeros(self.tables[2][-1], np.int64)
        rooms = sizes.copy()
        batch_of = np.empty_like(order)
        fill_batches(keys, order, rooms, batch_of)
        return Answer(keys, batch_of, sizes, int(rooms.sum()))

    def shut_out(self, answer: Answer) -> Ints:
        """Return the left-out items with several keys, hardest first. A swap with one other may never let them in."""
        key_counts = np.diff(self.tables[0])
        tied = self.hardest_first[: len(key_counts)]
        return tied[(answer.batch_of.take(tied) == LEFT_OUT) & (key_counts.take(tied) > 1)]


def for_every_row(shared: SharedKeys, clashes: Clashes, batch_size: int, check: bool) -> Answer:
    """Return as few batches as it can fill evenly."""
    rows = shared.rows
    batches = max(divide_up(rows, batch_size), int(shared.counts.max(initial=0)))
    for failures in count():
        if check and 2 * rows < batches * min(batch_size, rows):
            raise _refusal(shared, f"batches would hold at most {rows / batches:.3g} rows of batch_size={batch_size}")
        answer = clashes.fill(rows // batches + (np.arange(batches, dtype=np.int64) < rows % batches))
        if not answer.empty:
            break
        batches = min(batches + max(divide_up(answer.empty * batches, rows), _least_step(failures)), rows)
    return answer


def for_full_batches(shared: SharedKeys, clashes: Clashes, batch_size: int, check: bool) -> Answer:
    """Return as many full batches as it can fill, also in an epoch that takes the hardest row that is left out."""
    rows = shared.rows
    offsets, listed, _ = clashes.tables
    rows_by_key = np.bincount(listed.take(offsets[:-1]))
    free = rows - int(rows_by_key.sum())

    def are_too_many(batches: int) -> bool:
        return free + int(np.minimum(rows_by_key, batches).sum()) < batches * batch_size

    def check_fits_a_batch(item: Ints) -> None:
        if clashes.fill(np.full(1, batch_size, np.int64), item).empty:
            fault = f"it finds no full batch of {batch_size} with row {clashes.rows[item[0]]}"
            raise _refusal(shared, fault, can_build=False)

    check_fits_a_batch(clashes.hardest_first[:1])
    batches = bisect_left(range(rows // batch_size + 1), True, key=are_too_many) - 1
    for failures in count():
        if check and 2 * batches * batch_size <= rows:
            raise _refusal(shared, f"each epoch would leave out {rows - batches * batch_size} rows or more")
        answer = clashes.fill(np.full(batches, batch_size, np.int64))
        hardest = clashes.shut_out(answer)[:1]
        empty = answer.empty
        if len(hardest) and not empty:
            check_fits_a_batch(hardest)
            empty = clashes.fill(answer.sizes, hardest).empty
        if not empty:
            break
        batches = max(batches - max(divide_up(empty, batch_size), _least_step(failures)), 1)
    return answer


def _least_step(failures: int) -> int:
    """Steps grow, so that even a hard search ends after a few attempts."""
    return 1 << failures // 2


def _refusal(shared: SharedKeys, fault: str, can_build: bool = True) -> ValueError:
    return ValueError(
        f"keys clash too often: the commonest, {shared.commonest!r:.80}, is in {shared.counts[0]} of {shared.rows} "
        f"rows, and {fault}. If that key means nothing, make it None. Otherwise lower batch_size, or keep fewer of its "
        f"rows{'. To build the plan all the same, pass check=False' * can_build}"
    )
