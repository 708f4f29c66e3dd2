"""From any container to one plain NumPy column, without the faults that `np.asarray` would hide."""

import math
from collections.abc import Mapping, Set, Sized
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..kernels.words import Bools

Column: TypeAlias = NDArray[Any]
# The values that are there, and a mask of the rows that are missing, or None if none is.
Reading: TypeAlias = tuple[Column, Bools | None]


def read(values: Any, name: str) -> Reading:
    """Strings, huge integers and other Python values come as objects. The array may share memory."""
    if isinstance(values, range) and max(abs(values.start), abs(values.stop), abs(values.step)) <= 2**62:
        return np.arange(len(values), dtype=np.int64) * values.step + values.start, None
    if not hasattr(values, "__array__"):
        if getattr(values, "ndim", 1) > 1:
            raise _not_one_value_per_row(name, f"shape {values.shape}")
        if not isinstance(values, Sized) or isinstance(values, str | bytes | Set | Mapping):
            raise TypeError(f"{name} must be a list, an array or another ordered column, got {values!r:.80}")
        return _read_elements(values if type(values) is list else list(values), name)  # type: ignore[call-overload]
    if type(values) is not np.ndarray:
        if hasattr(type(values), "num_columns") and values.num_columns == 1:
            return read(values.column(0), name)
        if marked := _declared_missing(values):
            return _without(*marked, name)
    try:
        array = np.asarray(values)
    except (TypeError, RuntimeError):  # A tensor that has a gradient, or a type that NumPy lacks.
        return read(values.tolist(), name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise _not_one_value_per_row(name, f"shape {array.shape}")
    if array.dtype.kind in "OT":
        return _read_elements(array.tolist(), name)
    if array.dtype.kind in "cV":
        raise TypeError(f"{name} must hold plain values, got dtype {array.dtype}")
    if array.dtype.kind in "fMm" and (missing := np.isnan(array)).any():
        return array[~missing], missing
    return array, None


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
    if hasattr(type(values), "hasnans") and values.hasnans:
        return np.asarray(values.isna()), values.dropna()
    return None


def _without(missing: Bools, rest: Any, name: str) -> Reading:
    present, also_missing = read(rest, name)
    if also_missing is not None:
        missing = missing.copy()
        missing[~missing] = also_missing
    return present, missing


def _not_one_value_per_row(name: str, found: str) -> ValueError:
    return ValueError(
        f"{name} must be one-dimensional, with one value per row, got {found}. For one-hot labels pass "
        "their argmax(axis=1); for several labels per row see repeat_factor"
    )


def _read_elements(elements: list[Any], name: str) -> Reading:
    types = set(map(type, elements))
    if types <= {int}:
        return _integers(elements), None
    if types == {str}:
        return np.fromiter(elements, object, len(elements)), None
    if len(types) == 1 and issubclass(next(iter(types)), float | bool | np.generic):
        return read(np.array(elements), name)
    elements = [_unwrap(element, row, name) for row, element in enumerate(elements)]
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


def _unwrap(element: Any, row: int, name: str) -> Any:
    """The value inside a tensor scalar or a row of length one."""
    if element is np.ma.masked:
        return None
    if isinstance(element, Decimal | Fraction):
        return int(element) if math.isfinite(element) and element == int(element) else float(element)
    if isinstance(element, np.generic) or not (isinstance(element, list | tuple) or hasattr(element, "__array__")):
        return element
    present, missing = read(element.reshape(-1) if hasattr(element, "reshape") else element, name)
    count = len(present if missing is None else missing)
    if count != 1:
        raise _not_one_value_per_row(name, f"{count} values at row {row}")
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
