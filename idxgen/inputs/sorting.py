"""Sorting the rows of one plain array into classes."""

import operator
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arithmetic import divide_up, offsets_of
from ..kernels.grouping import count_labels, keep_distinct, label_rows, number_rows, pack_rows, place_rows, unpack_rows
from ..kernels.words import Bools, Ints
from .containers import Column, for_kernels

_MOST_COUNTERS = 2**21  # With more, a counting sort misses the cache so often that sorting is quicker.
_PLACE_BITS = 32
PIECE = 2**15  # Rows that are widened at a time, so that the copy stays in the cache.


class Classes(NamedTuple):
    """Class c has the label labels[c] and the rows members[offsets[c]:offsets[c + 1]], of `size` rows in all."""

    labels: Column
    offsets: Ints
    members: Ints
    size: int

    def numbers(self) -> Ints:
        """Each row's class, or -1 if it is in none."""
        numbers = np.full(self.size, -1, np.int64)
        label_rows(self.offsets, self.members, numbers)
        return numbers


def keep_classes(offsets: Ints, members: Ints, kept: Bools) -> tuple[Ints, Ints]:
    """The offsets and members of some of the classes."""
    sizes = np.diff(offsets)
    return offsets_of(sizes[kept]), members[kept.repeat(sizes)]


def sort_array(array: Column, name: str) -> Classes:
    """The classes, ascending. Any floats are whole."""
    kind = array.dtype.kind
    if len(array) == 0:
        return Classes(array, np.zeros(1, np.int64), np.empty(0, np.int64), 0)
    if kind in "bi" or (kind in "uf" and -(2**63) <= int(array.min()) <= int(array.max()) < 2**63):
        classes = _sort_integers(array)
        return classes._replace(labels=classes.labels.astype(bool)) if kind == "b" else classes
    if kind in "uf":
        array = np.array(list(map(int, array)), object)
    labels, numbers = _number_objects(array, name) if array.dtype.kind == "O" else _number_by_bytes(array)
    return sort_codes(numbers, 0, len(labels))._replace(labels=labels)


def is_dense(lowest: int, highest: int, rows: int) -> bool:
    """Return whether a counter for each value in this range is quicker than a sort."""
    return highest - lowest < min(2 * rows + 1024, _MOST_COUNTERS)


def count_codes(codes: Column, lowest: int, span: int) -> Ints:
    counts = np.zeros(span, np.int64)
    for _, piece in _pieces(codes):
        count_labels(piece, lowest, counts)
    return counts


def sort_codes(codes: Column, lowest: int, span: int, order: Ints | None = None) -> Classes:
    """A counting sort. The labels are the codes that occur, less `lowest`: ascending, or as they stand in `order`."""
    cursors = count_codes(codes, lowest, span)
    present = np.flatnonzero(cursors > 0) if order is None else order[cursors[order] > 0]
    offsets = offsets_of(cursors[present])
    cursors[present] = offsets[:-1]
    members = np.empty(len(codes), np.int64)
    for first_row, piece in _pieces(codes):
        place_rows(piece, first_row, lowest, cursors, members)
    return Classes(present, offsets, members, len(codes))


def ascending_places(values: NDArray[np.float32]) -> Ints:
    """Return what a stable `argsort` of these non-negative floats would, several times as fast.

    The rows of a matrix are sorted one by one, and its places are those of the flattened one.
    """
    keys = values.view(np.int32).astype(np.int64) << _PLACE_BITS  # Floats from zero up sort as their bits do.
    keys |= np.arange(values.size, dtype=np.int64).reshape(values.shape)
    keys.sort()
    keys &= (1 << _PLACE_BITS) - 1
    return keys.ravel()


def _pieces(array: Column) -> Iterator[tuple[int, Ints]]:
    """The array as kernels take it, without a copy of all of it."""
    step = len(array) if array.dtype == np.int64 and array.flags.carray else PIECE
    for start in range(0, len(array), max(step, 1)):
        yield start, for_kernels(array[start : start + step], np.int64)


def _sort_integers(array: Column) -> Classes:
    lowest = int(array.min())
    highest = int(array.max())
    if not is_dense(lowest, highest, len(array)):
        return _sort_sparse(for_kernels(array, np.int64), lowest, highest)
    classes = sort_codes(array, lowest, highest - lowest + 1)
    return classes._replace(labels=classes.labels + lowest)


def _sort_sparse(array: Ints, lowest: int, highest: int) -> Classes:
    """NumPy sorts plain words far faster than it argsorts, so each row rides in its label's low bits."""
    row_bits = len(array).bit_length()
    members = np.empty_like(array)
    pack_rows(array, lowest, max((highest - lowest).bit_length() + row_bits - 63, 0), row_bits, members)
    members.sort()
    labels = np.empty_like(array)
    if not unpack_rows(array, row_bits, members, labels):  # Close labels had the same high bits.
        order = labels.argsort(kind="stable")
        members = members[order]
        labels = labels[order]
    offsets = np.empty(len(array) + 1, np.int64)
    count = keep_distinct(labels, offsets)
    labels.resize(count, refcheck=False)
    offsets.resize(count + 1, refcheck=False)
    return Classes(labels, offsets, members, len(array))


def _number_by_bytes(array: Column) -> tuple[Column, Ints]:
    if array.dtype.kind in "US":  # Widen the strings to whole words.
        width = max(divide_up(array.itemsize, 8), 1) * (2 if array.dtype.kind == "U" else 8)
        array = array.astype(f"{array.dtype.kind}{width}", copy=False)
    words = for_kernels(array, array.dtype.newbyteorder("=")).view(np.int64).reshape(len(array), -1)
    codes = np.empty(len(array), np.int64)
    firsts = np.empty(len(array), np.int64)
    distinct = array[firsts[: number_rows(words, codes, firsts)]]
    order = distinct.argsort()
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.arange(len(order), dtype=np.int64)
    return distinct[order], numbers[codes]


def _number_objects(array: Column, name: str) -> tuple[Column, Ints]:
    labels = array.tolist()
    try:
        distinct = _ascending(set(labels))
    except TypeError as error:
        raise TypeError(
            f"{name} must be hashable and sortable, got {labels[0]!r:.80} at row 0. "
            "Pass a number, a string or a tuple of them for each row; for a dataset, pass its label column"
        ) from error
    numbers = dict(zip(distinct, range(len(distinct)), strict=True))
    return _compact(distinct), np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))


def _ascending(labels: set[Any]) -> list[Any]:
    first = next(iter(labels))
    if isinstance(first, Enum) and type(first).__lt__ is object.__lt__:  # type: ignore[operator]
        with suppress(TypeError):
            return sorted(labels, key=operator.attrgetter("value"))
        return sorted(labels, key=operator.attrgetter("name"))
    distinct = sorted(labels)
    if type(first) is not str and not all(map(operator.lt, distinct, distinct[1:])):
        raise TypeError("they are only partly ordered, so ranks would number them differently")
    return distinct


def _compact(labels: list[Any]) -> Column:
    """Strings as a NumPy string array, unless a long one would widen all the others."""
    if type(labels[0]) in (str, bytes):
        lengths = np.fromiter(map(len, labels), np.int64, len(labels))
        if lengths.max() <= 2 * lengths.mean() + 16:
            return np.array(labels)
    return np.fromiter(labels, object, len(labels))
