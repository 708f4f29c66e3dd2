"""The class index of a label column."""

import warnings
from collections.abc import Iterable
from typing import Any

from ..fingerprint import Identified, Identity
from ..kernels.words import Ints
from .containers import Column
from .ignoring import ignored_classes, read_ignore, refuse_marker
from .labels import sort_labels
from .sorting import Classes, keep_classes

_TOO_MANY_FOR_CHANCE = 1000  # Fewer composite labels may well all differ.


class Groups(Identified):
    """Sort rows into classes. Pass the result wherever `labels` is taken, and the sorting is done once.

    Args:
        labels: a label for each row. Tuples, and frames of several columns, are composite labels.
        ignore: a label or several, whose rows are in no class and never drawn. None among them stands for missing
            labels.
        name: what error messages call the column.

    Raises:
        ValueError: if no row has a class. By default, for a label of -1 or -100 that looks like "unlabelled"; with
            `ignore=()` it is a class like any other.
        TypeError: if `ignore` holds another kind of label than the column.

    >>> groups = Groups(["cat", "ant", "cat", "?"], ignore="?")
    >>> groups.classes.tolist(), groups.sizes.tolist(), groups.class_numbers().tolist()
    (['ant', 'cat'], [1, 2], [1, 0, 1, -1])
    """

    def __init__(self, labels: Iterable[Any], ignore: Any = None, *, name: str = "labels") -> None:
        ignored, ignores_missing = read_ignore(ignore)
        classes = sort_labels(labels, name, allow_missing=ignores_missing)
        if classes.size == 0:
            raise ValueError(f"{name} must not be empty")
        if ignore is None:
            refuse_marker(classes.labels, name, "Groups(column, ignore={})")
            _warn_of_samples(classes, name)
        if ignored and len(classes.labels):
            kept = ~ignored_classes(classes.labels, ignored, name)
            classes = Classes(classes.labels[kept], *keep_classes(classes.offsets, classes.members, kept), classes.size)
        if len(classes.labels) == 0:
            raise ValueError(f"{name} must have a row that is not ignored, got none with ignore={ignore!r:.80}")
        self._sorted = classes

    @property
    def classes(self) -> Column:
        """The distinct labels, ascending."""
        return self._sorted.labels.copy()

    @property
    def class_count(self) -> int:
        return len(self._sorted.labels)

    @property
    def members(self) -> Ints:
        """The rows by class, ascending within each. It is read-only."""
        return _read_only(self._sorted.members)

    @property
    def offsets(self) -> Ints:
        """Class c is members[offsets[c]:offsets[c + 1]]. It is read-only."""
        return _read_only(self._sorted.offsets)

    def tables(self) -> tuple[Ints, Ints]:
        """`offsets` and `members` for kernels, which numba would compile a second time for read-only arrays."""
        return self._sorted.offsets, self._sorted.members

    @property
    def sizes(self) -> Ints:
        """How many rows each class has."""
        return self._sorted.offsets[1:] - self._sorted.offsets[:-1]

    @property
    def dataset_size(self) -> int:
        """All rows, the ignored ones too."""
        return self._sorted.size

    @property
    def labelled_size(self) -> int:
        """The rows that are in a class."""
        return len(self._sorted.members)

    def class_numbers(self) -> Ints:
        """Return for each row the place of its label in `classes`, or -1 if it is ignored.

        >>> Groups(["cat", "ant", "?"], ignore="?").class_numbers().tolist()
        [1, 0, -1]
        """
        return self._sorted.numbers()

    def identity(self) -> Identity:
        return *self.tables(), *self.ignoring()

    def ignoring(self) -> Identity:
        """What the tables leave open: the size of the dataset, if rows are ignored."""
        return (self._sorted.size,) if self.labelled_size < self._sorted.size else ()

    def __repr__(self) -> str:
        return f"<Groups of {self.dataset_size} rows in {self.class_count} classes>"


def _read_only(array: Ints) -> Ints:
    view = array.view()
    view.flags.writeable = False
    return view


def as_groups(labels: Any, name: str = "labels", *, ignore: Any = None) -> Groups:
    return labels if isinstance(labels, Groups) else Groups(labels, ignore, name=name)


def _warn_of_samples(classes: Classes, name: str) -> None:
    """A list of (path, label) pairs reads as composite labels, and would balance nothing."""
    if len(classes.labels) == classes.size >= _TOO_MANY_FOR_CHANCE and isinstance(classes.labels[0], tuple):
        warnings.warn(
            f"every row of {name} is a class of its own, such as {classes.labels[0]!r:.80}. If these are whole "
            "samples, pass only their labels; if not, pass Groups(column, ignore=())",
            stacklevel=3,
        )
