"""What each kind of column must hold. Each error names the argument, the rule, the value and its row."""

from typing import Any

import numpy as np

from ..kernels.words import Bools, Floats, Ints
from .arguments import MAX_LENGTH
from .containers import Column, for_kernels, read


def refuse_rows(bad: Bools, values: Column, name: str, rule: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{name} must {rule}, got {values[row]} at row {row}")


def read_complete(values: Any, name: str) -> Column:
    """A column with nothing missing."""
    present, missing = read(values, name)
    if missing is not None:
        raise ValueError(f"{name} must not have missing values, got None or NaN at row {missing.argmax()}")
    return present


def check_same_length(size: int, name: str, other_size: int, other_name: str) -> None:
    if other_size != size:
        raise ValueError(f"{other_name} must be as long as {name} ({size} rows), got {other_size} rows")


def as_numbers(array: Column, name: str) -> Column:
    """Numbers or booleans. Integers beyond 64 bits become floats."""
    if array.dtype.kind in "biuf":
        return array
    if len(array) == 0 or all(type(value) is int and abs(value) < 1e308 for value in array):
        return np.array(array.tolist(), np.float64)
    raise TypeError(f"{name} must hold numbers in the range of a float, got {array[:3].tolist()!r:.80}")


def check_whole(array: Column, name: str) -> None:
    if array.dtype.kind == "f":
        refuse_rows((np.floor(array) != array) | np.isinf(array), array, name, "be whole numbers")


def read_integers(values: Any, name: str, least: int = 0) -> Ints:
    """A copy of a column of whole numbers from `least` and below 2^62."""
    array = as_numbers(read_complete(values, name), name)
    if len(array) and array.dtype.kind == "b":
        raise TypeError(f"{name} must hold integers, got booleans. For a mask, pass np.flatnonzero(mask)")
    check_whole(array, name)
    if len(array) and not least <= int(array.min()) <= int(array.max()) < MAX_LENGTH:
        refuse_rows(array < least, array, name, f"be at least {least}")
        refuse_rows(array.astype(np.float64) >= MAX_LENGTH, array, name, "be below 2^62")
    return array.astype(np.int64, order="C")


def read_non_negative(values: Any, name: str) -> tuple[Floats, float]:
    """A column of finite, non-negative numbers, which may share memory, and the largest of them."""
    array = for_kernels(as_numbers(read_complete(values, name), name), np.float64)
    if len(array) == 0:
        raise ValueError(f"{name} must not be empty")
    largest = float(array.max())
    if array.min() < 0 or largest == np.inf:
        refuse_rows((array < 0) | np.isinf(array), array, name, "be finite and not negative")
    return array, largest


def read_weights(values: Any) -> tuple[Floats, float]:
    weights, heaviest = read_non_negative(values, "weights")
    if heaviest == 0:
        raise ValueError(f"weights must not all be zero, got {len(weights)} zeros")
    return weights, heaviest


def rounding_of(floats: Column) -> float:
    """The relative rounding of a column, which is computed on as float64 at best."""
    return max(float(np.finfo(floats.dtype).eps), 2.0**-52)


def is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0
