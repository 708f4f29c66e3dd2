"""Batches that each hold the classes in the proportions of the data."""

import numpy as np

from ..arithmetic import offsets_of
from ..core.calls import recorded
from ..core.plan import BatchPlan
from ..core.shard import Batches, BatchReader
from ..fingerprint import Identity
from ..inputs.aliases import LabelColumn
from ..inputs.arguments import flag, integer
from ..inputs.groups import Groups, as_groups
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import build_guide, fetch_members, locate, shuffle_within
from ..kernels.permute import permute_few
from ..kernels.ragged import deal_round, shuffle_batches
from ..kernels.words import Ints
from .fixed import FixedRule, check_one_full_batch
from .order import BatchOrder

_CLASS_ORDER = purpose("stratified class order")
_PHASE = purpose("stratified short batch")
_ROW_ORDER = purpose("stratified row order")
_WITHIN = purpose("stratified order within a batch")


class _Stratified(FixedRule):
    """The classes lie end to end, in a new order each epoch.

    The short batch takes rows at even steps along that line. What a class keeps is then within one row of its share
    of the full batches, so dealing the rest round those gives each the floor or the ceiling.
    """

    def __init__(self, groups: Groups, batch_size: int, drop_last: bool) -> None:
        self._groups = groups
        self._batch_size = batch_size
        self._full, self._rest = divmod(groups.labelled_size, batch_size)
        has_short = self._rest > 0 and not drop_last
        sizes = np.full(self._full + has_short, batch_size, np.int64)
        sizes[self._full :] = self._rest
        advice = "pass drop_last=True to stratified" if has_short else None
        super().__init__("stratified", groups.dataset_size, sizes, BatchOrder(self._full, True), None, advice)

    def identity(self) -> Identity:
        return "stratified", self._groups, self._batch_size, len(self)

    def open(self, seed: int, epoch: int) -> BatchReader:
        rows = self._groups.labelled_size
        classes = np.arange(self._groups.class_count, dtype=np.int64)
        permute_few(classes, derive_key(_CLASS_ORDER, seed, epoch), len(classes))
        sizes = self._groups.sizes.take(classes)
        in_short = np.diff((offsets_of(sizes) * self._rest + derive_key(_PHASE, seed, epoch) % rows) // rows)
        # Each class has a span of the full batches' places, and later one of the short batch's.
        span_offsets = offsets_of(np.append(sizes - in_short, in_short))
        guide = build_guide(span_offsets)
        span_classes = np.tile(classes, 2)
        span_sizes = np.tile(sizes, 2)
        first_slots = np.append(np.zeros_like(sizes), sizes - in_short)

        def read(numbers: Ints) -> Batches:
            is_full = numbers < self._full
            numbers[is_full] = self._order.look_up(seed, epoch, numbers[is_full])
            slots, offsets = deal_round(numbers, self._full, self._batch_size, self._rest)
            spans = locate(span_offsets, guide, slots)
            slots += first_slots.take(spans)
            owners = span_classes.take(spans)
            shuffle_within(derive_key(_ROW_ORDER, seed, epoch), owners, span_sizes.take(spans), slots)
            fetch_members(*self._groups.tables(), owners, slots)
            shuffle_batches(derive_key(_WITHIN, seed, epoch), numbers, offsets, slots)
            return slots, offsets

        return read


@recorded(columns=["labels"])
def stratified(labels: LabelColumn, *, batch_size: int, drop_last: bool = False) -> BatchPlan:
    """Give every row once, in batches that hold the classes in the proportions of the data.

    In each full batch, a class's count is its share of `batch_size`, rounded down or up. Only the last batch can be
    short. Rows are shuffled within a batch, and each epoch has new batches.

    Args:
        labels: a label for each row, or a `Groups`.
        batch_size: the rows of a full batch.
        drop_last: whether to leave out the short batch, which holds other rows each epoch.

    Raises:
        ValueError: if `drop_last` would leave out every row.

    >>> labels = [0] * 9 + [1] * 3
    >>> [int((batch >= 9).sum()) for batch in stratified(labels, batch_size=4).shard(seed=0, epoch=0)]
    [1, 1, 1]
    """
    groups = as_groups(labels)
    batch_size = integer(batch_size, "batch_size", 1)
    drop_last = flag(drop_last, "drop_last")
    if drop_last:
        check_one_full_batch(batch_size, groups.labelled_size)
    return _Stratified(groups, batch_size, drop_last)
