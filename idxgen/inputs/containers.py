"""From any container to one plain NumPy column, without the faults that `np.asarray` would hide."""

import itertools
import math
from array import array as PackedArray
from collections.abc import Callable, Iterable, Mapping, MappingView, Set, Sized
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from operator import length_hint
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..fingerprint import Identified
from ..kernels.words import Bools
from .libraries import unpack

Column: TypeAlias = NDArray[Any]
# The values that are there, and a mask of the rows that are missing, or None if none is.
Reading: TypeAlias = tuple[Column, Bools | None]

_SAMPLE = 100  # Rows that are looked at to choose an error's advice.
_FOR_BATCHES = "for ready-made batches, use idxgen.batches(lists)"
# What was most likely meant, where an argument holds something else than one number per row.
_ADVICE = {
    "items": f"For a dataset, pass len(dataset); {_FOR_BATCHES}",
    "indices": f"Pass row numbers; {_FOR_BATCHES}",
    "lengths": "For texts or lists of tokens, pass map(len, rows); for a dataset, the length of each sample",
    "timestamps": 'Pass numbers or datetimes; for dates as text, pass np.array(column, "datetime64[ns]")',
    "weights": "For a weight per row from labels, pass class_weights(labels)",
}


class NestedRowsError(ValueError):
    """A column whose rows are not single values. `rows` holds a few of them."""

    def __init__(self, message: str, rows: Any = ()) -> None:
        super().__init__(message)
        self.rows = rows


def with_advice(message: str, name: str) -> str:
    return f"{message}. {_ADVICE[name]}" if name in _ADVICE else message


def read(values: Any, name: str) -> Reading:
    """Strings, huge integers and other Python values come as objects. The array may share memory."""
    values = in_memory(values, name, lambda first: _check_plain(first, name))
    if isinstance(values, range) and max(abs(values.start), abs(values.stop), abs(values.step)) <= 2**62:
        return np.arange(len(values), dtype=np.int64) * values.step + values.start, None
    if not hasattr(values, "__array__"):
        return _read_elements(values if type(values) is list else list(values), name)
    if type(values) is not np.ndarray and (marked := _declared_missing(values)):
        return _without(*marked, name)
    try:
        array = np.asarray(values)
    except (TypeError, RuntimeError):  # A tensor that has a gradient, or a type that NumPy lacks.
        return read(values.tolist(), name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise _nested(name, f"shape {array.shape}", np.atleast_1d(array)[:_SAMPLE])
    if array.dtype.kind in "OT":
        return _read_elements(array.tolist(), name)
    if array.dtype.kind in "cV":
        raise TypeError(f"{name} must hold plain values, got dtype {array.dtype}")
    if array.dtype.kind in "fMm" and (missing := np.isnan(array)).any():
        return array[~missing], missing
    return array, None


def _check_plain(first: list[Any], name: str) -> None:
    if first and isinstance(first[0], Mapping):
        raise TypeError(
            f"{name} must hold one value per row, got {first[0]!r:.80}. For a dataset, pass one column of it"
        )
    read(first, name)


def in_memory(values: Any, name: str, check_first: Callable[[list[Any]], object]) -> Any:
    """A list, tuple, range or array. Anything lazy is read once, after `check_first` has passed its first row.

    So a dataset that was passed by mistake is refused before all of it is loaded.
    """
    if type(values) in (list, np.ndarray):
        return values
    values = unpack(values)
    if isinstance(values, tuple) and len(values) == 1 and getattr(values[0], "ndim", 0) == 1:
        return values[0]  # From np.where(mask).
    if isinstance(values, tuple | range) or hasattr(values, "__array__"):
        return values
    if len(getattr(values, "shape", ())) > 1:
        raise _nested(name, f"shape {values.shape}", [])
    if advice := _why_no_column(values):
        raise TypeError(f"{name} must be a list, an array or another ordered column, got {values!r:.80}. {advice}")
    # A dataset whose __getitem__ wraps around never ends by itself.
    rows = itertools.islice(values, len(values) if isinstance(values, Sized) else None)
    first = list(itertools.islice(rows, 1))
    check_first(first)
    return [*first, *rows]


def _why_no_column(values: Any) -> str | None:
    if isinstance(values, Identified):
        if hasattr(values, "shard"):
            return "For one epoch of a plan, pass plan.indices(seed=seed, epoch=epoch)"
        return "For a number per row, pass groups.class_numbers()"
    if isinstance(values, str | bytes):
        return "Pass the column itself, not its name"
    if isinstance(values, Mapping):
        return "If it has an entry per row, pass its .values(); if one per class, [mapping[label] for label in labels]"
    if isinstance(values, Set) and not isinstance(values, MappingView):
        return "A set's order differs between ranks, so pass sorted(...) of it"
    if isinstance(values, itertools.count | itertools.cycle) or _repeats_for_ever(values):
        return "It never ends, so pass itertools.islice(..., rows) of it"
    return None if isinstance(values, Sized | Iterable) else "Pass one value for each row"


def _repeats_for_ever(values: Any) -> bool:
    return isinstance(values, itertools.repeat) and length_hint(values, -1) < 0


def fill_missing(present: Column, missing: Bools | None) -> Column:
    """The whole column, with zero where it is missing."""
    if missing is None:
        return present
    whole = np.zeros(len(missing), present.dtype)
    whole[~missing] = present
    return whole


def for_kernels(array: Column, dtype: Any) -> Column:
    """Contiguous, native and writable, so that each kernel has one signature. Copies only if it must."""
    return array if array.dtype == dtype and array.flags.carray else array.astype(dtype, order="C")


def _declared_missing(values: Any) -> tuple[Bools, Any] | None:
    """The rows that the container itself marks, and the rest. Conversion would invent or round values."""
    if np.ma.isMA(values) and values.size == len(values) and np.ma.is_masked(values):
        return np.ma.getmaskarray(values).reshape(-1), values.compressed()
    if hasattr(type(values), "null_count") and hasattr(type(values), "is_null"):
        nulls = values.null_count
        if nulls() if callable(nulls) else nulls:
            return (missing := np.asarray(values.is_null())), values.filter(~missing)
    from_pandas = hasattr(type(values), "dropna") and values.ndim == 1 and getattr(values, "nlevels", 1) == 1
    if from_pandas and (missing := np.asarray(values.isna())).any():
        return missing, values.dropna()
    return None


def _without(missing: Bools, rest: Any, name: str) -> Reading:
    present, also_missing = read(rest, name)
    if also_missing is not None:
        missing = missing.copy()
        missing[~missing] = also_missing
    return present, missing


def _nested(name: str, found: str, rows: Any) -> NestedRowsError:
    return NestedRowsError(
        with_advice(f"{name} must be one-dimensional, with one value per row, got {found}", name), rows
    )


def _pack_integers(elements: list[Any]) -> Column:
    with suppress(OverflowError):  # Unsigned words are converted twice as fast.
        integers = np.frombuffer(PackedArray("Q", elements), np.int64)
        if integers.min() >= 0:
            return integers
    return np.frombuffer(PackedArray("q", elements), np.int64)


def _plain_integers(elements: list[Any]) -> Column | None:
    """The usual list, without a look at every type. Of all that converts, only a bool would be misread."""
    if not elements or type(elements[0]) is not int:
        return None
    try:
        integers = _pack_integers(elements)
    except (TypeError, OverflowError):
        return None
    suspects = np.flatnonzero(integers >> 1 == 0)
    checked = map(elements.__getitem__, suspects.tolist()) if 4 * len(suspects) < len(elements) else elements
    return integers if set(map(type, checked)) <= {int} else None


def _read_elements(elements: list[Any], name: str) -> Reading:
    if (integers := _plain_integers(elements)) is not None:
        return integers, None
    types = set(map(type, elements))
    if types <= {int}:
        return _integers(elements), None
    if len(types) == 1:
        (kind,) = types
        if kind in (str, bytes) or (issubclass(kind, Enum) and not issubclass(kind, int | float)):
            return np.fromiter(elements, object, len(elements)), None
        if issubclass(kind, np.character):  # As one array, each would be as wide as the longest.
            return np.fromiter(map(kind.item, elements), object, len(elements)), None
        if issubclass(kind, float | bool | np.generic):
            return read(np.array(elements), name)
    elements = [_unwrap(elements, row, name) for row in range(len(elements))]
    missing = np.fromiter(map(is_missing, elements), bool, len(elements))
    first = int(missing.argmin())
    family = family_of(elements[first])
    for row in np.flatnonzero(~missing).tolist():
        if family_of(elements[row]) is not family:
            raise TypeError(
                f"{name} must not mix types, got {elements[first]!r:.80} at row {first} "
                f"and {elements[row]!r:.80} at row {row}"
            )
    if missing.any():
        return _without(missing, [elements[row] for row in np.flatnonzero(~missing)], name)
    if set(map(type, elements)) != types:
        return _read_elements(elements, name)
    if family is float and all(element % 1 == 0 for element in elements):
        return _integers(list(map(int, elements))), None
    if family in (float, bool):
        with suppress(OverflowError):
            return np.array(elements, family), None
    return np.fromiter(elements, object, len(elements)), None


def _integers(elements: list[int]) -> Column:
    with suppress(OverflowError):
        return np.fromiter(elements, np.int64, len(elements))
    return np.array(elements, np.uint64 if 0 <= min(elements) <= max(elements) < 2**64 else object)


def _unwrap(elements: list[Any], row: int, name: str) -> Any:
    """The value inside a tensor scalar or a row of length one."""
    element = elements[row]
    if element is np.ma.masked:
        return None
    if isinstance(element, Decimal | Fraction):
        return int(element) if math.isfinite(element) and element == int(element) else float(element)
    if isinstance(element, np.generic):
        return element.item() if isinstance(element, np.character) else element
    if not (isinstance(element, list | tuple) or hasattr(element, "__array__")):
        return element
    values = element.reshape(-1) if hasattr(element, "reshape") else element
    if len(values) != 1:
        raise _nested(name, f"{len(values)} values at row {row}", elements[row : row + _SAMPLE])
    present, missing = read(values, name)
    return present[0] if missing is None else None


def is_missing(element: Any) -> bool:
    same = element == element  # False for NaN and NaT, and not even a boolean for pandas' NA.
    return element is None or not (isinstance(same, bool | np.bool_) and same)


def family_of(element: Any) -> type:
    if isinstance(element, bool | np.bool_):
        return bool
    if isinstance(element, int | float | np.number) and not isinstance(element, np.timedelta64):
        return float
    return next((family for family in (str, bytes) if isinstance(element, family)), type(element))
