"""A plan's epochs laid end to end, read from any point on."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..arithmetic import offsets_of
from ..inputs.arguments import MAX_LENGTH
from ..kernels.lookup import gather
from ..kernels.ragged import spell_out
from ..kernels.words import Ints
from .shard import Batches, BatchReader, FlatReader

Reader = TypeVar("Reader")

_KEPT_POSITIONS = 2**22  # A reader may hold a table of its whole epoch.


def equal_stretches(keys: Ints) -> Iterator[tuple[int, slice]]:
    """Each stretch of equal neighbours: their value, and where they stand."""
    borders = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    for first, end in pairwise([0, *borders.tolist(), len(keys)]):
        yield int(keys[first]), slice(first, end)


def _by_epoch(
    open_epoch: Callable[[int], Reader], length: int, start: int
) -> Callable[[Ints], Iterator[tuple[Reader, Ints]]]:
    """A function that cuts positions of the stream into stretches of one epoch, each with that epoch's reader."""
    first_epoch, offset = divmod(start, length)

    @lru_cache(min(max(_KEPT_POSITIONS // length, 2), 256))  # With `parts`, reads alternate between epochs.
    def reader_after(passed: int) -> Reader:
        return open_epoch((first_epoch + passed) % MAX_LENGTH)

    def stretches(values: Ints) -> Iterator[tuple[Reader, Ints]]:
        values += offset
        passed = values // length
        values -= passed * length
        for epochs, stretch in equal_stretches(passed):
            yield reader_after(epochs), values[stretch]

    return stretches


def flat_stream(open_epoch: Callable[[int], FlatReader], length: int, start: int) -> FlatReader:
    stretches = _by_epoch(open_epoch, length, start)

    def read(values: Ints) -> None:
        for reader, positions in stretches(values):
            reader(positions)

    return read


def batch_stream(open_epoch: Callable[[int], BatchReader], length: int, start: int) -> BatchReader:
    stretches = _by_epoch(open_epoch, length, start)

    def read(numbers: Ints) -> Batches:
        return join_batches([reader(stretch) for reader, stretch in stretches(numbers)])

    return read


def batch_sizes(batches: Batches) -> Ints:
    _, offsets = batches
    return np.full(len(offsets) - 1, offsets.step, np.int64) if isinstance(offsets, range) else np.diff(offsets)


def join_batches(parts: list[Batches]) -> Batches:
    if len(parts) == 1:
        return parts[0]
    sizes = np.concatenate(list(map(batch_sizes, parts)))
    return np.concatenate([indices for indices, _ in parts]), offsets_of(sizes)


def take_batches(indices: Ints, offsets: Ints, numbers: Ints) -> tuple[Ints, Ints]:
    """A copy of the batches with these numbers, which are overwritten."""
    taken, cuts = spell_out(offsets[:-1], offsets[1:], numbers)
    gather(indices, taken)
    return taken, cuts
