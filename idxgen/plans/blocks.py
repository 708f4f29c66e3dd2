"""A shuffle for storage that is read in chunks."""

from functools import partial
from typing import Any

from ..inputs.arguments import integer
from ..kernels.blocks import shuffle_blocks
from ..plan import FlatPlan
from ..shard import FlatReader
from .items import on_items


class _BlockShuffled(FlatPlan):
    _name = "block_shuffled"

    def __init__(self, size: int, block_size: int, window: int) -> None:
        self._length = self._dataset_size = size
        block_size = max(min(block_size, size), 1)
        self._law = size, block_size, min(window, -(-size // block_size))

    def _identity(self) -> tuple[Any, ...]:
        return "block_shuffled", *self._law

    def _open(self, seed: int, epoch: int) -> FlatReader:
        return partial(shuffle_blocks, *self._law, seed, epoch)


def block_shuffled(items: Any, *, block_size: int, window: int) -> FlatPlan:
    """Every item once: blocks in shuffled order, with the items of each `window` consecutive blocks mixed.

    All ranks read the same window at the same time.

    >>> indices = block_shuffled(1000, block_size=100, window=2).indices(seed=0, epoch=0)
    >>> len(set(indices[:200] // 100))
    2
    """
    block_size, window = integer(block_size, "block_size", 1), integer(window, "window", 1)
    return on_items(items, lambda size: _BlockShuffled(size, block_size, window))
