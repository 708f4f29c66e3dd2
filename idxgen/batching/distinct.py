"""Batches in which no two rows share a key. Construction finds one answer, and each epoch shuffles it by safe swaps."""

import numpy as np

from ..core.calls import recorded
from ..core.plan import BatchPlan
from ..core.shard import Batches, BatchReader
from ..core.stream import take_batches
from ..fingerprint import Identity
from ..inputs.aliases import Columns, LabelColumn
from ..inputs.arguments import flag, integer
from ..inputs.shared_keys import SharedKeys, read_shared_keys
from ..inputs.sorting import sort_codes
from ..kernels.distinct import LEFT_OUT, trade_batches
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import gather
from ..kernels.permute import permute_few
from ..kernels.ragged import shuffle_batches
from ..kernels.words import Ints
from .distinct_search import Answer, Clashes, for_every_row, for_full_batches
from .fixed import FixedRule, check_one_full_batch
from .order import BatchOrder

_GUESTS = purpose("distinct rows let in")
_KEY_TRADES = purpose("distinct trades within a key")
_TRADES = purpose("distinct trades")
_WITHIN = purpose("distinct order within a batch")


class _Distinct(FixedRule):
    def __init__(self, shared: SharedKeys, batch_size: int, drop_last: bool, check: bool) -> None:
        self._clashes = Clashes.of(shared)
        self._answer = (for_full_batches if drop_last else for_every_row)(shared, self._clashes, batch_size, check)
        self._shut_out = self._clashes.shut_out(self._answer)
        self._settings = batch_size, drop_last
        sizes = self._answer.sizes
        advice = "pass drop_last=True to distinct" if (sizes < batch_size).any() else None
        super().__init__("distinct", shared.rows, sizes, BatchOrder(len(sizes), True), None, advice)

    def identity(self) -> Identity:
        offsets, listed, _ = self._clashes.tables
        return "distinct", self._clashes.rows, offsets, listed, *self._settings

    def _first_answer(self, seed: int, epoch: int) -> Answer:
        """Return an answer to swap from. It lets in a random few of the rows that swaps might never bring."""
        guests = np.arange(min(len(self._shut_out), len(self)), dtype=np.int64)
        permute_few(guests, derive_key(_GUESTS, seed, epoch), len(self._shut_out))
        gather(self._shut_out, guests)
        while len(guests):
            if not (answer := self._clashes.fill(self._sizes, guests)).empty:
                return answer
            guests = guests[: len(guests) // 4 or int(len(guests) > 1)]
        marks = self._answer.keys[-1].copy()
        return self._answer._replace(keys=(*self._clashes.tables, marks), batch_of=self._answer.batch_of.copy())

    def open(self, seed: int, epoch: int) -> BatchReader:
        keys, batch_of, _, _ = self._first_answer(seed, epoch)
        trade_batches(keys, derive_key(_KEY_TRADES, seed, epoch), True, batch_of)
        trade_batches(keys, derive_key(_TRADES, seed, epoch), False, batch_of)
        _, cuts, rows, _ = sort_codes(batch_of, LEFT_OUT, len(self) + 1)
        gather(self._clashes.rows, rows)
        cuts = cuts[-len(self) - 1 :]  # Any rows that are left out come first.

        def read(positions: Ints) -> Batches:
            numbers = self._order.look_up(seed, epoch, positions)
            indices, batch_offsets = take_batches(rows, cuts, numbers.copy())
            shuffle_batches(derive_key(_WITHIN, seed, epoch), numbers, batch_offsets, indices)
            return indices, batch_offsets

        return read


@recorded(columns=["keys"])
def distinct(keys: Columns | LabelColumn, *, batch_size: int, drop_last: bool = False, check: bool = True) -> BatchPlan:
    """Give every row once, in batches in which no two rows share a key, as in-batch negatives need.

    There are as few batches as it can find, about equally full. Each epoch has new ones, as far as the keys allow. A
    key that is in n rows needs n batches.

    Args:
        keys: a column, a mapping or frame of several columns, or a column of lists. All share one space, so one
            row's anchor clashes with another's positive. Missing values and repeats within a row clash with nothing.
        batch_size: the most rows in a batch.
        drop_last: whether to give only full batches. The rows that are left out change each epoch.
        check: whether to refuse keys that clash too often.

    Raises:
        ValueError: with `check`, if batches would be under half full, or half the rows left out. With `drop_last`,
            if some row fits no full batch.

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
