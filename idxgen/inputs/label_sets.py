"""Lists of labels, read into one compressed form."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..arithmetic import offsets_of
from ..kernels.words import Ints
from .columns import is_column
from .containers import Column, in_memory, is_missing
from .groups import Groups
from .ignoring import refuse_marker
from .libraries import lists_of, unpack
from .rows import join_rows

# Row i has the class numbers labels[offsets[i]:offsets[i + 1]]: offsets, labels, and the number of classes.
LabelSets: TypeAlias = tuple[Ints, Ints, int]


def row_offsets(counts: Any, name: str) -> Ints:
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


def _as_lists(rows: Any) -> Any:
    if set(map(type, rows)) <= {list, tuple, set, frozenset}:
        return rows
    _check_lists(rows)
    return [labels.tolist() if hasattr(labels, "tolist") else labels for labels in rows]


def _advice_for_row(labels: Any) -> str:
    if is_missing(labels):
        return "A row without labels is an empty list"
    single = "For a single label per row, pass [[label] for label in labels]"
    if not isinstance(labels, str):
        return single
    if labels.startswith("["):
        return "For lists that were saved as text, pass map(ast.literal_eval, column)"
    return f"{single}; for several in one string, pass [text.split(separator) for text in column]"


def unpack_lists(values: Any) -> Any:
    """A frame of one column is that column if it holds lists, and otherwise a matrix."""
    column = unpack(values)
    if column is values or len(getattr(values, "shape", ())) < 2 or len(column) == 0:
        return column
    return column if isinstance(np.asarray(column[:1])[0], list | np.ndarray) else values


def _flatten(label_lists: Any) -> tuple[Column, Any]:
    """How many labels each row has, and all of them as one column."""
    if hasattr(label_lists, "tocoo"):
        raise TypeError("label_lists must hold a list of labels for each row; pass a sparse matrix as multi_hot=")
    rows = unpack_lists(label_lists)
    if not isinstance(rows, tuple) and not hasattr(rows, "__array__"):
        rows = in_memory(rows, "label_lists", _check_lists)
    if lists := lists_of(rows):
        return lists
    if hasattr(rows, "__array__"):
        array = np.atleast_1d(rows)
        rows = array if array.dtype == object or array.ndim == 2 else array.tolist()
    return join_rows(rows, _as_lists)


def read_label_lists(label_lists: Any, *, ignore: Any = ()) -> LabelSets:
    """`ignore` is that of `Groups`, and drops single labels, such as padding."""
    counts, labels = _flatten(label_lists)
    offsets = row_offsets(counts, "label_lists")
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
