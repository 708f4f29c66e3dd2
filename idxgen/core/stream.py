"""A plan's epochs laid end to end, read from any point on."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..arithmetic import offsets_of
from ..inputs.arguments import MAX_LENGTH
from ..kernels.words import Ints
from .shard import Batches, BatchReader, FlatReader

Reader = TypeVar("Reader")


def _by_epoch(
    open_epoch: Callable[[int], Reader], length: int, start: int
) -> Callable[[Ints], Iterator[tuple[Reader, Ints]]]:
    """A function that cuts positions of the stream into stretches of one epoch, each with that epoch's reader."""
    first_epoch, offset = divmod(start, length)

    @lru_cache(2)
    def reader_after(passed: int) -> Reader:
        return open_epoch((first_epoch + passed) % MAX_LENGTH)

    def stretches(values: Ints) -> Iterator[tuple[Reader, Ints]]:
        values += offset
        passed = values // length
        values -= passed * length
        borders = np.flatnonzero(passed[1:] != passed[:-1]) + 1
        for first, end in pairwise([0, *borders.tolist(), len(values)]):
            yield reader_after(int(passed[first])), values[first:end]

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


def join_batches(parts: list[Batches]) -> Batches:
    if len(parts) == 1:
        return parts[0]
    sizes = np.concatenate([np.diff(offsets) for _, offsets in parts])
    return np.concatenate([indices for indices, _ in parts]), offsets_of(sizes)
