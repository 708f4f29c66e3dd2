"""Batches that the user has made in advance."""

from collections.abc import Iterable

import numpy as np

from ..core.calls import recorded
from ..core.description import Description, chunk_for
from ..core.layout import Layout
from ..core.past import starts_afresh
from ..core.plan import BatchPlan
from ..core.shard import Batches, BatchReader
from ..core.stream import take_batches
from ..fingerprint import Identity
from ..inputs.aliases import RowNumbers
from ..inputs.arguments import flag, integer
from ..inputs.rows import listed
from ..kernels.keys import derive_key, purpose
from ..kernels.permute import permute
from ..kernels.words import Ints
from .given_orders import read_batches

_PURPOSE = purpose("batches")


class _ReadyBatches(BatchPlan):
    _past = starts_afresh

    def __init__(self, indices: Ints, offsets: Ints, shuffle: bool, dataset_size: int | None) -> None:
        count = len(offsets) - 1
        largest = int(np.diff(offsets).max(initial=1))
        description = Description(
            "batches",
            length=count,
            dataset_size=dataset_size,
            needs_seed=shuffle,
            needs_epoch=shuffle,
            default_tail="pad" if shuffle else "exact",
            batch_size=largest,
            chunk=chunk_for(len(indices), count, largest),
            highest_index=int(indices.max(initial=-1)),
        )
        super().__init__(description)
        self._indices = indices
        self._offsets = offsets
        self._shuffle = shuffle

    def identity(self) -> Identity:
        return "batches", self._indices, self._offsets, self._shuffle

    def count_indices(self, layout: Layout) -> int | None:
        if len(self._indices) == len(self) * self.description.batch_size:
            return super().count_indices(layout)
        if self._shuffle and layout.size < layout.total:
            return None
        return int(np.diff(self._offsets)[layout.positions(0, layout.size)].sum())

    def open(self, seed: int, epoch: int) -> BatchReader:
        def read(numbers: Ints) -> Batches:
            if self._shuffle:
                permute(numbers, derive_key(_PURPOSE, seed, epoch), len(self))
            return take_batches(self._indices, self._offsets, numbers)

        return read


@recorded(columns=["lists"])
def batches(lists: Iterable[RowNumbers], *, shuffle: bool = True, dataset_size: int | None = None) -> BatchPlan:
    """Give ready-made batches, kept whole, in a fresh order each epoch.

    Args:
        lists: the indices of each batch: lists or arrays of any sizes, or the rows of a matrix.
        shuffle: False keeps the batches in the given order.
        dataset_size: the rows of the dataset, which a `mix` needs to lay datasets end to end.

    Raises:
        ValueError: for an index that is negative, or not below `dataset_size`.

    >>> [batch.tolist() for batch in batches([[4, 2], [0], [1, 3]], shuffle=False).shard(rank=0, world_size=2)]
    [[4, 2], [1, 3]]
    """
    shuffle = flag(shuffle, "shuffle")
    size = None if dataset_size is None else integer(dataset_size, "dataset_size")
    return _ReadyBatches(*read_batches(listed(lists, "lists"), "lists", size), shuffle, size)
