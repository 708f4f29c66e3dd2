"""The class index of a label column."""

import operator
from typing import Any

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..fingerprint import Identified, Identity
from ..kernels.grouping import counting_sort, extremes, keep_distinct, label_rows, number_rows, pack_rows, unpack_rows
from ..kernels.words import Bools, Ints
from .columns import check_whole, read_complete
from .containers import Column, for_kernels
from .ignoring import find_marker, ignored_classes, read_ignore

_MOST_COUNTERS = 2**21  # With more, a counting sort misses the cache so often that sorting is quicker.


class Groups(Identified):
    """Rows sorted into classes. Pass it wherever `labels` is taken, and the sorting is done once.

    `ignore` is a label or several, whose rows are in no class and never drawn. By default, a label of -1 or -100
    that looks like "unlabelled" is refused; with `ignore=()` it is a class like any other.

    >>> groups = Groups(["cat", "ant", "cat"])
    >>> groups.classes.tolist(), groups.sizes.tolist()
    (['ant', 'cat'], [1, 2])
    """

    def __init__(self, labels: Any, ignore: Any = None, *, name: str = "labels") -> None:
        array = read_complete(labels, name)
        if len(array) == 0:
            raise ValueError(f"{name} must not be empty")
        check_whole(array, name)
        self._members = np.empty(len(array), np.int64)
        self._classes, self._offsets = _sort_rows(array, name, self._members)
        self._dataset_size = len(array)
        if ignore is None:
            self._refuse_marker(name)
        else:
            self._leave_out(ignore, name)

    def _refuse_marker(self, name: str) -> None:
        if marker := find_marker(self._classes):
            raise ValueError(
                f"{name} holds {marker}, which usually marks rows without a label. To leave them out, pass "
                f"Groups(column, ignore={marker}); to draw them as a class, pass Groups(column, ignore=())"
            )

    def _leave_out(self, ignore: Any, name: str) -> None:
        ignored, _ = read_ignore(ignore, composite=isinstance(self._classes[0], tuple))
        if ignored:
            kept = ~ignored_classes(self._classes, ignored, name)
            if not kept.any():
                raise ValueError(f"{name} must have a row that is not ignored, got none with ignore={ignore!r:.80}")
            self._classes = self._classes[kept]
            self._offsets, self._members = keep_classes(self._offsets, self._members, kept)

    @property
    def classes(self) -> Column:
        """The distinct labels, ascending."""
        return self._classes.copy()

    @property
    def class_count(self) -> int:
        return len(self._classes)

    @property
    def members(self) -> Ints:
        """The rows by class, ascending within each. It is read-only."""
        return _read_only(self._members)

    @property
    def offsets(self) -> Ints:
        """Class c is members[offsets[c]:offsets[c + 1]]. It is read-only."""
        return _read_only(self._offsets)

    def tables(self) -> tuple[Ints, Ints]:
        """`offsets` and `members` for kernels, which numba would compile a second time for read-only arrays."""
        return self._offsets, self._members

    @property
    def sizes(self) -> Ints:
        """How many rows each class has."""
        return self._offsets[1:] - self._offsets[:-1]

    @property
    def dataset_size(self) -> int:
        """All rows, the ignored ones too."""
        return self._dataset_size

    @property
    def labelled_size(self) -> int:
        """The rows that are in a class."""
        return len(self._members)

    def class_numbers(self) -> Ints:
        """For each row, the place of its label in `classes`, or -1 if it is ignored."""
        numbers = np.full(self._dataset_size, -1, np.int64)
        label_rows(self._offsets, self._members, numbers)
        return numbers

    def identity(self) -> Identity:
        return self._offsets, self._members, *self.ignoring()

    def ignoring(self) -> Identity:
        """What the tables leave open: the size of the dataset, if rows are ignored."""
        return (self._dataset_size,) if self.labelled_size < self._dataset_size else ()

    def __repr__(self) -> str:
        return f"<Groups of {self.dataset_size} rows in {len(self._classes)} classes>"


def _read_only(array: Ints) -> Ints:
    view = array.view()
    view.flags.writeable = False
    return view


def as_groups(labels: Any, name: str = "labels", *, ignore: Any = None) -> Groups:
    return labels if isinstance(labels, Groups) else Groups(labels, ignore, name=name)


def keep_classes(offsets: Ints, members: Ints, kept: Bools) -> tuple[Ints, Ints]:
    """The tables of some of the classes."""
    sizes = np.diff(offsets)
    return offsets_of(sizes[kept]), members[kept.repeat(sizes)]


def _sort_rows(array: Column, name: str, members: Ints) -> tuple[Column, Ints]:
    kind = array.dtype.kind
    if kind in "bi" or (kind in "uf" and -(2**63) <= int(array.min()) <= int(array.max()) < 2**63):
        array = for_kernels(array, np.int64)
        lowest, highest = extremes(array)
        if highest - lowest < min(2 * len(array) + 1024, _MOST_COUNTERS):
            classes, offsets = counting_sort(array, lowest, highest - lowest + 1, members)
            return (classes.astype(bool) if kind == "b" else classes), offsets
        return _sort_sparse(array, lowest, highest, members)
    if kind in "uf":
        array = np.array(list(map(int, array)), object)
    classes, numbers = _number_objects(array, name) if array.dtype.kind == "O" else _number_by_bytes(array)
    return classes, counting_sort(numbers, 0, len(classes), members)[1]


def _sort_sparse(array: Ints, lowest: int, highest: int, members: Ints) -> tuple[Ints, Ints]:
    """NumPy sorts plain words far faster than it argsorts, so each row rides in its label's low bits."""
    row_bits = len(array).bit_length()
    pack_rows(array, lowest, max((highest - lowest).bit_length() + row_bits - 63, 0), row_bits, members)
    members.sort()
    labels = np.empty_like(array)
    if not unpack_rows(array, row_bits, members, labels):  # Close labels had the same high bits.
        order = labels.argsort(kind="stable")
        members[:] = members[order]
        labels = labels[order]
    offsets = np.empty(len(array) + 1, np.int64)
    count = keep_distinct(labels, offsets)
    labels.resize(count, refcheck=False)
    offsets.resize(count + 1, refcheck=False)
    return labels, offsets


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
    numbers[order] = np.arange(len(order))
    return distinct[order], numbers[codes]


def _number_objects(array: Column, name: str) -> tuple[Column, Ints]:
    labels = array.tolist()
    try:
        distinct = sorted(set(labels))
        if type(distinct[0]) is not str and not all(map(operator.lt, distinct, distinct[1:])):
            raise TypeError("they are only partly ordered, so ranks would number them differently")
    except TypeError as error:
        raise TypeError(f"{name} must be hashable and sortable, got {labels[0]!r:.80} at row 0") from error
    numbers = dict(zip(distinct, range(len(distinct)), strict=True))
    classes = np.array(distinct) if type(distinct[0]) in (str, bytes) else np.fromiter(distinct, object)
    return classes, np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
