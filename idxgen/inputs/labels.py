"""From a label column of any kind to its classes: plain, coded as a categorical is, or composite."""

import datetime
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..kernels.words import Bools
from .columns import check_whole, refuse_missing
from .containers import Column, NestedRowsError, fill_missing, in_memory, is_missing, read
from .libraries import codes_of, fields_of
from .sorting import Classes, sort_array, sort_codes

_MISSING_ADVICE = "To leave them out, pass Groups(column, ignore=[None])"
_FRACTION_ADVICE = "Pass only labels; to make classes of measurements, pass np.digitize(column, edges)"


def sort_labels(values: Any, name: str, allow_missing: bool = False) -> Classes:
    """Rows with a missing label, where they are allowed, are in no class."""
    values = in_memory(values, name, partial(sort_labels, name=name, allow_missing=True))
    try:
        if fields := fields_of(values) or _tuple_fields(values, name):
            return _sort_composite([sort_labels(field, name, allow_missing) for field in fields], name)
        if coded := codes_of(values):
            with suppress(TypeError, ValueError):  # Reading it row by row names the row, and skips unused entries.
                return _sort_coded(*coded, name, allow_missing)
        return _sort_plain(values, name, allow_missing)
    except NestedRowsError as error:
        raise ValueError(f"{error}. {_advice_for_nested(error.rows)}") from None


def read_labels(values: Any, name: str) -> list[Any]:
    """A short column of labels, as `label_values` gives them."""
    classes = sort_labels(values, name, allow_missing=True)
    numbers = classes.numbers()
    refuse_missing(numbers < 0, name)
    return label_values(classes.labels[numbers])


def label_values(labels: Column) -> list[Any]:
    """Labels as Python values that compare equal whatever container they came in."""
    is_dated = len(labels) and isinstance(labels[0], np.datetime64 | datetime.datetime)
    return list(map(plain_label, labels)) if is_dated else labels.tolist()


def plain_label(label: Any) -> Any:
    """The Python value of one label. A zoned datetime is given in UTC, as columns are."""
    if isinstance(label, datetime.datetime) and not is_missing(label):
        utc = label.astimezone(datetime.timezone.utc) if label.tzinfo else label
        return datetime.datetime.combine(utc.date(), utc.time())
    if isinstance(label, np.datetime64) and np.datetime_data(label.dtype)[0] == "ns":
        label = label.astype("M8[us]")  # Finer units would come as integers.
    return label.item() if hasattr(label, "item") else label


def _advice_for_nested(rows: list[Any]) -> str:
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        matrix = np.array([np.asarray(row, float) for row in rows])
        if matrix.ndim == 2 and matrix.min(initial=0) >= 0 and np.allclose(matrix.sum(axis=1), 1, atol=0.01):
            return "For one-hot or soft labels, pass np.argmax(rows, axis=1)"
        if matrix.ndim == 2 and np.isin(matrix, (0, 1)).all():
            return "For a 0/1 matrix of several labels per row, use repeat_factor(multi_hot=rows)"
    return (
        "For a label of several parts, pass a tuple per row: zip(*columns) or map(tuple, rows). For several labels "
        "per row, use repeat_factor(rows). For a dataset, pass its label column"
    )


def _sort_plain(values: Any, name: str, allow_missing: bool) -> Classes:
    present, missing = read(values, name)
    if missing is not None and not allow_missing:
        refuse_missing(missing, name, _MISSING_ADVICE)
    if present.dtype.kind == "f":
        check_whole(fill_missing(present, missing), name, _FRACTION_ADVICE)
    return _among_all_rows(sort_array(present, name), missing)


def _among_all_rows(classes: Classes, missing: Bools | None) -> Classes:
    """From classes that count only the rows that are there."""
    if missing is None:
        return classes
    return classes._replace(members=np.flatnonzero(~missing)[classes.members], size=len(missing))


def _sort_coded(codes: Column, dictionary: Column, name: str, allow_missing: bool) -> Classes:
    """Only the dictionary's entries are compared."""
    entries = sort_labels(dictionary, name)
    missing = codes < 0 if codes.min(initial=0) < 0 else None
    if missing is not None:
        if not allow_missing:
            refuse_missing(missing, name)
        codes = codes[~missing]
    numbers = entries.numbers()
    if len(entries.labels) < len(dictionary):  # Equal entries all take the code of the first.
        codes = entries.members[entries.offsets[numbers]][codes]
    classes = sort_codes(codes, 0, len(dictionary), order=entries.members)
    return _among_all_rows(classes._replace(labels=entries.labels[numbers[classes.labels]]), missing)


def _is_blank(row: Any) -> bool:
    return row is None or (isinstance(row, float) and row != row)


def _tuple_fields(values: Any, name: str) -> list[list[Any]] | None:
    """The columns of a column of tuples."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "O":
        values = np.asarray(values)
    elif not isinstance(values, list | tuple):
        return None
    first = next((row for row in values if not _is_blank(row)), None)
    if not isinstance(first, tuple) or len(first) < 2:
        return None
    blank = (None,) * len(first)
    rows = [row if isinstance(row, tuple) or not _is_blank(row) else blank for row in values]
    for number, row in enumerate(rows):
        if not isinstance(row, tuple) or len(row) != len(first):
            raise NestedRowsError(
                f"{name} must hold tuples of one length, got {row!r:.80} at row {number}", [first, row]
            )
    return [list(map(itemgetter(place), rows)) for place in range(len(first))]


def _sort_composite(fields: list[Classes], name: str) -> Classes:
    """Ordered by the first field, then the second, and so on. A row that lacks a field is missing."""
    missing = np.zeros(fields[0].size, bool)
    for field in fields:
        if len(field.members) < field.size:
            missing |= field.numbers() < 0
    classes = fields[0]
    parts = [classes.labels]
    for field in fields[1:]:
        count = len(field.labels)
        pairs = classes.numbers() * count + field.numbers()
        classes = _among_all_rows(sort_array(pairs[~missing], name), missing if missing.any() else None)
        earlier, latest = np.divmod(classes.labels, max(count, 1))
        parts = [*(part[earlier] for part in parts), field.labels[latest]]
    return classes._replace(labels=np.fromiter(zip(*(part.tolist() for part in parts), strict=True), object))
