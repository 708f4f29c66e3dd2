"""A shuffle for storage that is read in chunks."""

from functools import partial

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.calls import recorded
from ..core.description import Description
from ..core.past import starts_afresh
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import Integers
from ..inputs.arguments import integer
from ..inputs.columns import is_column, read_integers
from ..kernels.blocks import shuffle_blocks
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import build_guide, locate, shuffle_within, sizes_of
from ..kernels.permute import permute
from ..kernels.words import Ints
from .items import on_items

_BLOCK_ORDER = purpose("unequal blocks block order")
_WINDOW = purpose("unequal blocks window")


class _BlockShuffled(FlatPlan):
    _past = starts_afresh

    def __init__(self, size: int, block_size: int, window: int) -> None:
        super().__init__(Description("block_shuffled", size, size, favours_no_row=True))
        self._block_size = max(min(block_size, size), 1)
        self._window = min(window, divide_up(size, self._block_size))

    def identity(self) -> Identity:
        return "block_shuffled", len(self), self._block_size, self._window

    def open(self, seed: int, epoch: int) -> FlatReader:
        return partial(shuffle_blocks, len(self), self._block_size, self._window, seed, epoch)


class _UnequalBlocks(FlatPlan):
    """Each epoch has a table with one entry per block."""

    _past = starts_afresh

    def __init__(self, size: int, block_sizes: Ints, window: int) -> None:
        if (total := sum(block_sizes.tolist())) != size:
            raise ValueError(
                f"block_size must hold sizes that sum to the {size} items, got a sum of {total}. From the blocks' "
                "offsets, pass np.diff(offsets); from each row's file, pass the length of each run of rows"
            )
        super().__init__(Description("block_shuffled", size, size, favours_no_row=True))
        self._sizes = block_sizes[block_sizes > 0]
        self._firsts = offsets_of(self._sizes)[:-1]
        self._window = max(min(window, len(self._sizes)), 1)

    def identity(self) -> Identity:
        return "unequal blocks", self._sizes, self._window

    def open(self, seed: int, epoch: int) -> FlatReader:
        order = np.arange(len(self._sizes), dtype=np.int64)
        permute(order, derive_key(_BLOCK_ORDER, seed, epoch), len(order))
        firsts = self._firsts[order]
        block_offsets = offsets_of(self._sizes[order])
        block_guide = build_guide(block_offsets)
        window_offsets = np.append(block_offsets[: -1 : self._window], len(self))
        window_guide = build_guide(window_offsets)
        key = derive_key(_WINDOW, seed, epoch)

        def read(values: Ints) -> None:
            windows = locate(window_offsets, window_guide, values)
            shuffle_within(key, windows, sizes_of(window_offsets, windows), values)
            values += window_offsets[windows]
            blocks = locate(block_offsets, block_guide, values)
            values += firsts[blocks]

        return read


@recorded(columns=["items", "block_size"])
def block_shuffled(items: Integers, *, block_size: Integers, window: int) -> FlatPlan:
    """Give every item once, in shuffled blocks of which only a few are read at a time.

    All ranks read the same window at the same time.

    Args:
        items: a size, or an array or range of indices.
        block_size: a count, or a column with the size of each block in turn, such as files or row groups.
        window: how many consecutive blocks have their items mixed.

    Raises:
        ValueError: if a column of block sizes does not sum to the number of items.

    >>> indices = block_shuffled(1000, block_size=100, window=2).indices(seed=0, epoch=0)
    >>> len(set(indices[:200] // 100))
    2
    """
    window = integer(window, "window", 1)
    if is_column(block_size):
        block_sizes = read_integers(block_size, "block_size")
        return on_items(items, lambda size: _UnequalBlocks(size, block_sizes, window))
    block_size = integer(block_size, "block_size", 1)
    return on_items(items, lambda size: _BlockShuffled(size, block_size, window))
