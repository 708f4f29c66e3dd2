"""A 0/1 matrix of rows by classes, read into the form that lists of labels take."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .containers import Column
from .label_sets import LabelSets, row_offsets, unpack_lists
from .libraries import lists_of

_FOR_LISTS = "Lists of labels go in as label_lists"


def _dense_matrix(multi_hot: Any) -> Column:
    if np.ma.is_masked(multi_hot):
        raise ValueError("multi_hot must not have missing values, got a masked array. Pass its .filled(0)")
    rows = list(multi_hot) if isinstance(multi_hot, Iterator) else unpack_lists(multi_hot)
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
    return row_offsets(counts, "multi_hot"), columns[present].astype(np.int64), int(shape[1])
