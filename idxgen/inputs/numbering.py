"""A small number for each row's value, in far less memory than sorting the rows into classes takes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arithmetic import offsets_of
from ..fingerprint import Identified, Identity, Pieces
from ..kernels.words import Ints
from .containers import Column
from .groups import Groups
from .sorting import PIECE, count_codes, is_dense, sort_codes

_PASSES = 16  # The rows are listed by class in about so many passes over them.


class Numbering(NamedTuple):
    """Row r has the value labels[numbers[r]], or is ignored if that number is -1. `sizes` counts each label's rows."""

    labels: Column
    sizes: Ints
    numbers: Column


def _slices(length: int) -> Iterator[slice]:
    return (slice(start, start + PIECE) for start in range(0, length, PIECE))


def _number_type(count: int) -> np.dtype[np.integer]:
    return np.min_scalar_type(-count)


def is_whole(array: Column) -> bool:
    return array.dtype.kind != "f" or all((np.floor(array[part]) == array[part]).all() for part in _slices(len(array)))


def count_values(array: Column) -> tuple[Ints, Ints]:
    """Return the distinct values of a column of whole numbers, and how often each comes."""
    lowest, highest = int(array.min()), int(array.max())
    if not is_dense(lowest, highest, len(array)):
        values, counts = np.unique(array, return_counts=True)
        return values.astype(np.int64), counts
    counts = count_codes(array, lowest, highest - lowest + 1)
    present = np.flatnonzero(counts)
    return present + lowest, counts[present]


def number_groups(groups: Groups) -> Numbering:
    numbers = np.full(groups.dataset_size, -1, _number_type(groups.class_count))
    numbers[groups.members] = np.arange(groups.class_count, dtype=numbers.dtype).repeat(groups.sizes)
    return Numbering(groups.classes, groups.sizes, numbers)


def number_values(array: Column) -> Numbering:
    """Number a column of whole numbers below 2^63, which must not be empty."""
    lowest, highest = int(array.min()), int(array.max())
    if not is_dense(lowest, highest, len(array)):
        return number_groups(Groups(array, ignore=()))
    values, counts = count_values(array)
    table = np.zeros(highest - lowest + 1, _number_type(len(values)))
    table[values - lowest] = np.arange(len(values), dtype=table.dtype)
    numbers = np.empty(len(array), table.dtype)
    for part in _slices(len(array)):
        numbers[part] = table.take(array[part].astype(np.int64) - lowest)
    return Numbering(values, counts, numbers)


class NumberedGroups(Identified):
    """It has the hash of `Groups(numbers, ignore=-1)`, and never holds all their members at once.

    Attributes:
        classes: the numbers that occur, without -1.
    """

    def __init__(self, numbers: Column) -> None:
        values, counts = count_values(numbers)
        self._numbers = numbers
        self._offsets = offsets_of(counts[values >= 0])
        self.classes = values[values >= 0]

    def identity(self) -> Identity:
        labelled = int(self._offsets[-1])
        ignoring = [len(self._numbers)] if labelled < len(self._numbers) else []
        return self._offsets, Pieces(labelled, self._members), *ignoring

    def _rows_between(self, lowest: int, highest: int) -> Iterator[Ints]:
        for part in _slices(len(self._numbers)):
            piece = self._numbers[part]
            yield np.flatnonzero((piece >= lowest) & (piece <= highest)) + part.start

    def _members(self) -> Iterator[Ints]:
        most_rows = len(self._numbers) // _PASSES + PIECE
        first = 0
        while first < len(self.classes):
            end = max(int(self._offsets.searchsorted(self._offsets[first] + most_rows, "right")) - 1, first + 1)
            lowest, highest = self.classes[[first, end - 1]].tolist()
            if lowest == highest:  # One class can be large, and its rows come in order.
                yield from self._rows_between(lowest, highest)
            else:
                rows = np.concatenate(list(self._rows_between(lowest, highest)))
                yield rows.take(sort_codes(self._numbers.take(rows), lowest, highest - lowest + 1).members)
            first = end
