"""A shuffle for storage that is read in chunks."""

from functools import partial
from typing import Any

from ..arithmetic import divide_up
from ..combinators.over import on_items
from ..core.description import Description
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.arguments import integer
from ..kernels.blocks import shuffle_blocks


class _BlockShuffled(FlatPlan):
    def __init__(self, size: int, block_size: int, window: int) -> None:
        super().__init__(Description("block_shuffled", size, size))
        self._block_size = max(min(block_size, size), 1)
        self._window = min(window, divide_up(size, self._block_size))

    def identity(self) -> Identity:
        return "block_shuffled", len(self), self._block_size, self._window

    def open(self, seed: int, epoch: int) -> FlatReader:
        return partial(shuffle_blocks, len(self), self._block_size, self._window, seed, epoch)


def block_shuffled(items: Any, *, block_size: int, window: int) -> FlatPlan:
    """Every item once: blocks in shuffled order, with the items of each `window` consecutive blocks mixed.

    All ranks read the same window at the same time.

    >>> indices = block_shuffled(1000, block_size=100, window=2).indices(seed=0, epoch=0)
    >>> len(set(indices[:200] // 100))
    2
    """
    block_size = integer(block_size, "block_size", 1)
    window = integer(window, "window", 1)
    return on_items(items, lambda size: _BlockShuffled(size, block_size, window))
