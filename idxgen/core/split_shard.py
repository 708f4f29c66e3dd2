"""One rank's part of every batch of an epoch."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..inputs.sorting import ascending_places
from ..kernels.ragged import spell_out
from ..kernels.splitting import deal_by_cost, take_parts
from ..kernels.words import ABSENT, Bools, Ints
from .layout import SplitLayout
from .shard import Batches, Shard, allocate, equal_batches, join_chunks, split


class Division(NamedTuple):
    """How batches are divided.

    Attributes:
        costs: one for each row of the dataset, or None for consecutive runs.
        pad: whether all parts of a batch get one size.
        block_size: as in a description.
    """

    costs: NDArray[np.float32] | None
    pad: bool
    block_size: int


class Parts(NamedTuple):
    """The parts of some ranks, step after step, and for each of their indices whether it is padding."""

    indices: Ints
    offsets: Ints
    is_padding: Ints


class SplitShard(Shard[None]):
    """It reads the steps as one rank would. Where blocks vary in size, `blocks` has their numbers in the same shape."""

    layout: SplitLayout

    def __init__(self, layout: SplitLayout, steps: Shard[Any], blocks: Shard[Any] | None, division: Division) -> None:
        super().__init__(layout, type(None), 0)
        self._steps = steps
        self._blocks = blocks
        self._division = division
        self._own = range(layout.rank, layout.rank + 1)

    def _unit(self, unit: int) -> Ints:
        step = self._steps[unit]
        blocks = None if self._blocks is None else equal_batches(self._blocks[unit], len(step))
        return self._divide(self._own, equal_batches(step, len(step)), blocks).indices

    def parts(self, ranks: range) -> Iterator[Parts]:
        """Yield the parts of these ranks, a few steps at a time."""
        blocks = repeat(None) if self._blocks is None else self._blocks.chunks()
        return map(self._divide, repeat(ranks), self._steps.chunks(), blocks)

    def chunks(self) -> Iterator[Batches]:
        for indices, offsets, _ in self.parts(self._own):
            sizes = offsets[1:] - offsets[:-1]
            yield equal_batches(indices, int(sizes[0])) if (sizes == sizes[0]).all() else (indices, offsets)

    def __iter__(self) -> Iterator[Ints]:
        return (part for chunk in self.chunks() for part in split(chunk))

    def indices(self) -> Ints:
        return join_chunks(self.chunks(), allocate(len(self)))

    def padding(self) -> Bools:
        return np.concatenate([np.empty(0, bool), *(parts.is_padding > 0 for parts in self.parts(self._own))])

    def _divide(self, ranks: range, steps: Batches, blocks: Batches | None) -> Parts:
        indices, offsets = steps
        if isinstance(offsets, range):
            offsets = np.arange(offsets.start, offsets.stop, offsets.step, dtype=np.int64)
        costs, pad, block_size = self._division
        borders = None if block_size == 1 else _block_borders(offsets, block_size, blocks)
        shifts = np.add.reduceat(indices, offsets[:-1])  # A pack's first rows are the same in most epochs.
        if borders is not None:
            offsets = borders.searchsorted(offsets).astype(np.int64)
        sizes = offsets[1:] - offsets[:-1]
        shifts %= sizes
        world_size = self.layout.world_size
        rank_of = ABSENT
        if costs is not None:
            costs = _sum_blocks(costs.take(indices), borders)
            by_batch = costs.reshape(len(sizes), -1) if (sizes == sizes[0]).all() else costs  # Short sorts are quicker.
            rank_of = deal_by_cost(
                offsets, shifts, costs.astype(np.float64), ascending_places(by_batch), world_size, pad
            )
        taken, is_padding, cuts = take_parts(offsets, shifts, rank_of, world_size, pad, ranks.start, len(ranks))
        if borders is not None:
            taken, row_offsets = spell_out(borders[:-1], borders[1:], taken)
            is_padding = is_padding.repeat(np.diff(row_offsets))
            cuts = row_offsets.take(cuts)
        return Parts(indices.take(taken), cuts, is_padding)


def _block_borders(offsets: Ints, block_size: int, blocks: Batches | None) -> Ints:
    """Return where each block starts, and where the last one ends."""
    if blocks is None:
        return np.arange(0, offsets[-1] + 1, block_size, dtype=np.int64)
    numbers, _ = blocks
    is_border = np.zeros(len(numbers) + 1, bool)
    is_border[1:-1] = numbers[1:] != numbers[:-1]
    is_border[offsets] = True
    return np.flatnonzero(is_border).astype(np.int64)


def _sum_blocks(costs: NDArray[np.float32], borders: Ints | None) -> NDArray[np.float32]:
    """`bincount` adds in a fixed order, so every machine deals alike."""
    if borders is None:
        return costs
    return np.bincount(np.arange(len(borders) - 1, dtype=np.int64).repeat(np.diff(borders)), costs).astype(np.float32)
