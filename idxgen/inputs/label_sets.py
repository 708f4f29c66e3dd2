"""Input with several labels per row, read into one compressed form."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from ..arithmetic import offsets_of
from ..kernels.words import Ints
from .columns import is_column
from .containers import Column, in_memory, is_missing
from .groups import Groups
from .ignoring import refuse_marker
from .libraries import lists_of, unpack

# Row i has the class numbers labels[offsets[i]:offsets[i + 1]]: offsets, labels, and the number of classes.
LabelSets: TypeAlias = tuple[Ints, Ints, int]

_PIECE = 2**14
_FOR_LISTS = "Lists of labels go in as label_lists"


def _offsets(counts: Any, name: str) -> Ints:
    if len(counts) == 0:
        raise ValueError(f"{name} must not be empty")
    return offsets_of(counts)


def _check_lists(rows: Any) -> None:
    for row, labels in enumerate(rows):
        if not is_column(labels) or isinstance(labels, str | bytes | Mapping | Iterator):
            raise TypeError(
                f"label_lists must hold a list of labels for each row, got {labels!r:.80} at row {row}. "
                f"{_advice_for_row(labels)}"
            )


def _advice_for_row(labels: Any) -> str:
    if is_missing(labels):
        return "A row without labels is an empty list"
    single = "For a single label per row, pass [[label] for label in labels]"
    if not isinstance(labels, str):
        return single
    if labels.startswith("["):
        return "For lists that were saved as text, pass map(ast.literal_eval, column)"
    return f"{single}; for several in one string, pass [text.split(separator) for text in column]"


def _unpack_lists(values: Any) -> Any:
    """A frame of one column is that column if it holds lists, and otherwise a matrix."""
    column = unpack(values)
    if column is values or len(getattr(values, "shape", ())) < 2 or len(column) == 0:
        return column
    return column if isinstance(np.asarray(column[:1])[0], list | np.ndarray) else values


def _flatten(label_lists: Any) -> tuple[Column, Any]:
    """How many labels each row has, and all of them as one column."""
    if hasattr(label_lists, "tocoo"):
        raise TypeError("label_lists must hold a list of labels for each row; pass a sparse matrix as multi_hot=")
    rows = _unpack_lists(label_lists)
    if not isinstance(rows, tuple) and not hasattr(rows, "__array__"):
        rows = in_memory(rows, "label_lists", _check_lists)
    if lists := lists_of(rows):
        return lists
    if hasattr(rows, "__array__"):
        array = np.atleast_1d(rows)
        if array.ndim == 2:
            return np.full(len(array), array.shape[1]), array.reshape(-1)
        rows = array if array.dtype == object else array.tolist()
    kinds = set(map(type, rows))
    if kinds == {np.ndarray} and len(set(map(attrgetter("dtype", "ndim"), rows))) == rows[0].ndim == 1:
        # As pandas holds lists. Joined in pieces, because NumPy takes 32 bytes for each array that it joins.
        labels = np.concatenate([np.concatenate(rows[start : start + _PIECE]) for start in range(0, len(rows), _PIECE)])
        return np.fromiter(map(len, rows), np.int64, len(rows)), labels
    if not kinds <= {list, tuple, set, frozenset}:
        _check_lists(rows)
        rows = [labels.tolist() if hasattr(labels, "tolist") else labels for labels in rows]
    return np.fromiter(map(len, rows), np.int64, len(rows)), list(chain.from_iterable(rows))


def read_label_lists(label_lists: Any, *, ignore: Any = ()) -> LabelSets:
    """`ignore` is that of `Groups`, and drops single labels, such as padding."""
    counts, labels = _flatten(label_lists)
    offsets = _offsets(counts, "label_lists")
    if offsets[-1] == 0:
        return offsets, np.empty(0, np.int64), 0
    try:
        groups = Groups(labels, () if ignore is None else ignore, name="label_lists")
    except (TypeError, ValueError) as error:  # It counts labels where the caller counts rows.
        message = re.sub(r"(?<=at row )\d+", lambda at: str(offsets.searchsorted(int(at[0]), "right") - 1), str(error))
        raise type(error)(message.replace("Groups(column, ignore=[None])", "ignore=[None]")) from None
    del labels  # It may be a copy, which would add to the peak.
    if ignore is None:
        refuse_marker(groups.classes, "label_lists", "ignore={}")
    numbers = groups.class_numbers()
    if groups.labelled_size < len(numbers):
        kept = numbers >= 0
        return offsets_of(kept.astype(np.int64))[offsets], numbers[kept], groups.class_count
    if counts.min() == counts.max() > 1 and groups.class_count <= 2 and set(groups.classes.tolist()) <= {0, 1}:
        raise ValueError(
            f"label_lists looks like a 0/1 matrix of shape ({len(counts)}, {counts[0]}); pass that as multi_hot="
        )
    return offsets, numbers, groups.class_count


def _dense_matrix(multi_hot: Any) -> Column:
    if np.ma.is_masked(multi_hot):
        raise ValueError("multi_hot must not have missing values, got a masked array. Pass its .filled(0)")
    rows = list(multi_hot) if isinstance(multi_hot, Iterator) else _unpack_lists(multi_hot)
    if (lists := lists_of(rows)) and len(rows) and lists[0].min() == lists[0].max():
        return np.asarray(lists[1]).reshape(len(rows), lists[0][0])
    try:
        matrix = np.asarray(rows)
        if matrix.ndim == 1 and matrix.dtype == object:
            matrix = np.array(matrix.tolist())
    except ValueError as error:
        raise ValueError(f"multi_hot must be a matrix with rows of one length. {_FOR_LISTS}") from error
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"multi_hot must be a dense or SciPy matrix that NumPy can read: {error}") from error
    if matrix.ndim != 2:
        raise ValueError(f"multi_hot must be a matrix of rows by classes, got shape {matrix.shape}")
    return matrix


def _advice_for_entry(value: Any) -> str:
    """For an entry of `multi_hot` that is neither 0 nor 1."""
    if isinstance(value, str):
        return "For numbers that were read as text, pass np.array(matrix, float)"
    return f"For counts or scores, pass matrix > threshold. {_FOR_LISTS}"


def read_multi_hot(multi_hot: Any) -> LabelSets:
    """From a dense matrix, a SciPy sparse one, or a column of 0/1 lists."""
    if hasattr(multi_hot, "tocoo"):
        entries = multi_hot.tocsr().tocoo()
        shape = entries.shape
        rows = entries.row
        columns = entries.col
        values = entries.data
    else:
        matrix = _dense_matrix(multi_hot)
        shape = matrix.shape
        places = np.flatnonzero(matrix != 0)
        rows, columns = np.divmod(places, max(shape[1], 1))
        values = matrix[rows, columns]
    present = values == 1
    if (bad := ~present & (values != 0)).any():
        at = bad.argmax()
        value = values[at : at + 1].tolist()[0]
        raise ValueError(
            f"multi_hot must hold only 0 and 1, got {value!r} at row {rows[at]}. {_advice_for_entry(value)}"
        )
    counts = np.bincount(rows[present], minlength=shape[0])
    return _offsets(counts, "multi_hot"), columns[present].astype(np.int64), int(shape[1])
