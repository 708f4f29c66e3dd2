"""Rules without a source: batch sizes are settled once, and each epoch chooses who fills them."""

from functools import partial

from ..core.description import Description, chunk_for
from ..core.layout import Layout
from ..core.past import starts_afresh
from ..core.shard import Batches, BatchReader
from ..fingerprint import Identity
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import build_guide, fetch_members, gather, locate, shuffle_within, sizes_of
from ..kernels.ragged import spell_out
from ..kernels.words import Ints
from .order import BatchOrder
from .rule import BatchRule, Cost

_SLOTS = purpose("batch slots")


def check_one_full_batch(batch_size: int, rows: int) -> None:
    if batch_size > rows:
        raise ValueError(
            f"batch_size must be at most the {rows} rows when only full batches are kept, got {batch_size}. Lower it, "
            "or leave drop_last out"
        )


class FixedRule(BatchRule):
    """A rule whose batches have these `sizes` in every epoch."""

    _past = starts_afresh

    def __init__(
        self, name: str, rows: int, sizes: Ints, order: BatchOrder, cost: Cost | None, short_batches: str | None
    ) -> None:
        largest = int(sizes.max(initial=1))
        self._total = int(sizes.sum())
        description = Description(
            name,
            length=len(sizes),
            dataset_size=rows,
            needs_seed=order.shuffle,
            needs_epoch=order.shuffle,
            default_tail="pad" if order.shuffle else "exact",
            batch_size=largest,
            short_batches=short_batches,
            chunk=chunk_for(self._total, len(sizes), largest),
        )
        super().__init__(description, cost, all_full=self._total == len(sizes) * largest)
        self._sizes = sizes
        self._order = order

    def count_indices(self, layout: Layout) -> int | None:
        if layout.world_size == 1 and layout.start == 0:
            return self._total
        if not self._order.shuffle:
            return int(self._sizes[self._order.look_up(0, 0, layout.positions(0, layout.size))].sum())
        return super().count_indices(layout)


class Slots(FixedRule):
    """Batches of slots. Each slot belongs to a class, whose rows are dealt to its slots afresh in each epoch."""

    def __init__(
        self,
        identity: Identity,
        rows: int,
        classes: tuple[Ints, Ints],
        spans: tuple[Ints, Ints],
        slots: Ints | None,
        order: BatchOrder,
        cost: Cost | None = None,
        short_batches: str | None = None,
    ) -> None:
        """The identity starts with the rule's name. `classes` are offsets and members, and `spans` starts and ends.

        Batch b is members[starts[b]:ends[b]], or with `slots`, members[slots[starts[b]:ends[b]]].
        """
        self._starts, self._ends = spans
        super().__init__(str(identity[0]), rows, self._ends - self._starts, order, cost, short_batches)
        self._identity = identity
        self._offsets, self._members = classes
        self._guide = build_guide(self._offsets)
        self._slots = slots

    def identity(self) -> Identity:
        return self._identity

    def open(self, seed: int, epoch: int) -> BatchReader:
        return partial(self._read, seed, epoch)

    def _read(self, seed: int, epoch: int, positions: Ints) -> Batches:
        values, offsets = spell_out(self._starts, self._ends, self._order.look_up(seed, epoch, positions))
        if self._slots is not None:
            gather(self._slots, values)
        classes = locate(self._offsets, self._guide, values)
        if self._order.shuffle:
            shuffle_within(derive_key(_SLOTS, seed, epoch), classes, sizes_of(self._offsets, classes), values)
        fetch_members(self._offsets, self._members, classes, values)
        return values, offsets
