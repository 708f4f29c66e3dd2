"""A column of lengths and the limit on them: both numbers, or both spans of time."""

import datetime
import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels.words import Floats
from .arguments import number
from .columns import read_complete, read_non_negative, refuse_rows
from .containers import Column
from .frames import as_span
from .groups import Groups
from .numbering import is_whole, number_groups, number_values

LONGEST = 2**53  # Whole lengths are exact as floats up to here. In nanoseconds, it is 104 days.

_SPANS = (datetime.timedelta, np.timedelta64)


class Lengths(NamedTuple):
    """`values` are integers or floats, and may share the user's memory. Spans of time count nanoseconds."""

    values: Column
    limit: float


def _nanoseconds(spans: Column) -> Floats:
    if spans.dtype.kind == "O":
        spans = np.array(list(map(as_span, spans)))
    unit, count = np.datetime_data(spans.dtype)
    if unit in ("Y", "M"):
        raise TypeError(f"spans of time must have a fixed unit, such as days, got {spans.dtype}")
    return spans.astype(np.int64) * (np.timedelta64(count, unit) / np.timedelta64(1, "ns"))  # type: ignore[call-overload]


def _read_limit(limit: Any, name: str, timed: bool) -> float:
    if isinstance(limit, _SPANS) != timed:
        kind = "a timedelta, as the lengths are" if timed else "a number, as the lengths are"
        raise TypeError(f"{name} must be {kind}, got {limit!r:.80}")
    if not timed:
        return float(number(limit, name, 0, LONGEST - 1))
    nanoseconds = float(_nanoseconds(np.array([limit], object))[0])
    if not 0 <= nanoseconds < LONGEST:
        raise ValueError(f"{name} must be between 0 and 104 days, got {limit}")
    return nanoseconds


def read_lengths(lengths: Any, limit: Any = None, limit_name: str = "", name: str = "lengths") -> Lengths:
    """Lengths that are at most the limit, which is infinite if there is none."""
    column = read_complete(lengths, name)
    timed = len(column) > 0 and isinstance(column[0], _SPANS)
    if len(column) and column.dtype.kind in "iu" and column.min() >= 0:
        values, longest = column, float(column.max())
    else:
        values, longest = read_non_negative(_nanoseconds(column) if timed else column, name)
    most = math.inf if limit is None else _read_limit(limit, limit_name, timed)
    if longest > min(most, LONGEST):
        wide = values.astype(np.float64)
        shown = column if timed else wide
        refuse_rows(wide > LONGEST, shown, name, "be at most 104 days" if timed else "be at most 2^53")
        row = int((wide > most).argmax())
        raise ValueError(
            f"lengths must be at most {limit_name}={limit}, got {shown[row]} at row {row}. Raise {limit_name}, or "
            "truncate such rows and pass their new lengths. To leave them out, take keep = np.flatnonzero(lengths <= "
            f"{limit_name}), build the rule and any source for lengths[keep] alone, and end it with .over(keep). To "
            "cut documents into several pieces, use token_windows"
        )
    return Lengths(values, most)


def sort_lengths(values: Column) -> tuple[Groups, Floats]:
    """The rows grouped by length, and the distinct lengths, ascending."""
    if is_whole(values):
        by_length = Groups(values, ignore=())
        return by_length, by_length.classes.astype(np.float64)
    bits = (values + 0.0).view(np.int64)  # Non-negative floats sort as their bits do, once -0.0 is gone.
    by_length = Groups(bits, ignore=())
    return by_length, by_length.classes.view(np.float64)


def number_lengths(values: Column) -> tuple[Column, Floats]:
    """Return each row's place among the distinct lengths, and those, ascending."""
    if is_whole(values):
        distinct, _, places = number_values(values)
        return places, distinct.astype(np.float64)
    by_length, distinct = sort_lengths(values)
    return number_groups(by_length).numbers, distinct
