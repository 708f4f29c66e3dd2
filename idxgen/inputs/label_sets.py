"""Input with several labels per row, read into one compressed form."""

import re
from collections.abc import Mapping, Set
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from ..arithmetic import offsets_of
from ..kernels.words import Ints
from .columns import is_column
from .groups import Groups

# Row i has the class numbers labels[offsets[i]:offsets[i + 1]]: offsets, labels, and the number of classes.
LabelSets: TypeAlias = tuple[Ints, Ints, int]


def _offsets(counts: Any, name: str) -> Ints:
    if len(counts) == 0:
        raise ValueError(f"{name} must not be empty")
    return offsets_of(counts)


def _rows(label_lists: Any) -> list[Any]:
    if not is_column(label_lists) or isinstance(label_lists, str | bytes | Set | Mapping):
        raise TypeError(f"label_lists must hold a list of labels for each row, got {label_lists!r:.80}")
    rows = np.asanyarray(label_lists).tolist() if hasattr(label_lists, "__array__") else list(label_lists)
    if set(map(type, rows)) <= {list, tuple, set, frozenset}:
        return rows
    for row, labels in enumerate(rows):
        if not is_column(labels) or isinstance(labels, str | bytes | Mapping):
            raise TypeError(f"label_lists must hold a list of labels for each row, got {labels!r:.80} at row {row}")
    return [labels.tolist() if hasattr(labels, "tolist") else labels for labels in rows]


def read_label_lists(label_lists: Any) -> LabelSets:
    rows = _rows(label_lists)
    counts = np.fromiter(map(len, rows), np.int64, len(rows))
    offsets = _offsets(counts, "label_lists")
    if offsets[-1] == 0:
        return offsets, np.empty(0, np.int64), 0
    try:
        groups = Groups(list(chain.from_iterable(rows)), ignore=(), name="label_lists")
    except (TypeError, ValueError) as error:  # It counts labels where the caller counts rows.
        message = re.sub(r"(?<=at row )\d+", lambda at: str(offsets.searchsorted(int(at[0]), "right") - 1), str(error))
        raise type(error)(message) from None
    if counts.min() == counts.max() > 1 and groups.class_count <= 2 and set(groups.classes.tolist()) <= {0, 1}:
        raise ValueError(
            f"label_lists looks like a 0/1 matrix of shape ({len(rows)}, {counts[0]}); pass that as multi_hot="
        )
    return offsets, groups.class_numbers(), groups.class_count


def read_multi_hot(multi_hot: Any) -> LabelSets:
    """From a dense matrix, or a SciPy sparse one."""
    if hasattr(multi_hot, "tocoo"):
        entries = multi_hot.tocsr().tocoo()
        shape = entries.shape
        rows = entries.row
        columns = entries.col
        values = entries.data
    else:
        if np.ma.is_masked(multi_hot):
            raise ValueError("multi_hot must not have missing values, got a masked array")
        try:
            matrix = np.asarray(multi_hot)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"multi_hot must be a dense or SciPy matrix that NumPy can read: {error}") from error
        if matrix.ndim != 2:
            raise ValueError(f"multi_hot must be a matrix of rows by classes, got shape {matrix.shape}")
        shape = matrix.shape
        places = np.flatnonzero(matrix != 0)
        rows, columns = np.divmod(places, max(shape[1], 1))
        values = matrix[rows, columns]
    present = values == 1
    if (bad := ~present & (values != 0)).any():
        raise ValueError(f"multi_hot must hold only 0 and 1, got {values[bad.argmax()]} at row {rows[bad.argmax()]}")
    counts = np.bincount(rows[present], minlength=shape[0])
    return _offsets(counts, "multi_hot"), columns[present].astype(np.int64), int(shape[1])
