"""What each kind of column must hold. Each error names the argument, the rule, the value and its row."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..kernels.words import Bools, Floats, Ints
from .arguments import MAX_LENGTH
from .containers import Column, for_kernels, in_memory, read, with_advice


def refuse_rows(bad: Bools, values: Column, name: str, rule: str, advice: str | None = None) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(_sentences(f"{name} must {rule}, got {values[row]} at row {row}", advice))


def refuse_missing(missing: Bools, name: str, advice: str | None = None) -> None:
    if missing.any():
        message = f"{name} must not have missing values, got None or NaN at row {missing.argmax()}"
        raise ValueError(_sentences(message, advice))


def _sentences(message: str, advice: str | None) -> str:
    return message if advice is None else f"{message}. {advice}"


def read_complete(values: Any, name: str) -> Column:
    """A column with nothing missing."""
    present, missing = read(values, name)
    if missing is not None:
        refuse_missing(missing, name)
    return present


def read_numbers(values: Any, name: str) -> Column:
    """A column of numbers or booleans with nothing missing."""
    values = in_memory(values, name, lambda first: as_numbers(read(first, name)[0], name))
    return as_numbers(read_complete(values, name), name)


def check_same_length(size: int, name: str, other_size: int, other_name: str) -> None:
    if other_size != size:
        raise ValueError(f"{other_name} must be as long as {name} ({size} rows), got {other_size} rows")


def as_numbers(array: Column, name: str) -> Column:
    """Numbers or booleans. Integers beyond 64 bits become floats."""
    if array.dtype.kind in "biuf":
        return array
    if len(array) == 0 or all(type(value) is int for value in array):
        with suppress(OverflowError):
            return np.array(array.tolist(), np.float64)
    message = f"{name} must hold numbers in the range of a float, got {array[:3].tolist()!r:.80}"
    if isinstance(array[0], str) and _is_numeral(array[0]):
        raise TypeError(f"{message}. For numbers that were read as text, pass map(float, column)")
    raise TypeError(with_advice(message, name))


def _is_numeral(text: str) -> bool:
    return text.strip().lstrip("-").replace(".", "", 1).isdecimal()


def check_whole(array: Column, name: str, advice: str | None = None) -> None:
    if array.dtype.kind == "f":
        refuse_rows((np.floor(array) != array) | np.isinf(array), array, name, "be whole numbers", advice)


def read_integers(values: Any, name: str, least: int = 0) -> Ints:
    """A copy of a column of whole numbers from `least` and below 2^62."""
    array = read_numbers(values, name)
    if len(array) and array.dtype.kind == "b":
        raise TypeError(f"{name} must hold integers, got booleans. For a mask, pass np.flatnonzero(mask)")
    check_whole(array, name)
    if len(array) and not least <= int(array.min()) <= int(array.max()) < MAX_LENGTH:
        refuse_rows(array < least, array, name, f"be at least {least}")
        refuse_rows(array.astype(np.float64) >= MAX_LENGTH, array, name, "be below 2^62")
    return array.astype(np.int64, order="C")


def read_non_negative(values: Any, name: str) -> tuple[Floats, float]:
    """A column of finite, non-negative numbers, which may share memory, and the largest of them."""
    array = for_kernels(read_numbers(values, name), np.float64)
    if len(array) == 0:
        raise ValueError(f"{name} must not be empty")
    largest = float(array.max())
    if array.min() < 0 or largest == np.inf:
        refuse_rows((array < 0) | np.isinf(array), array, name, "be finite and not negative")
    return array, largest


def read_weights(values: Any, name: str = "weights") -> tuple[Floats, float]:
    weights, heaviest = read_non_negative(values, name)
    if heaviest == 0:
        raise ValueError(f"{name} must not all be zero, got {len(weights)} zeros")
    return weights, heaviest


def rounding_of(floats: Column) -> float:
    """The relative rounding of a column, which is computed on as float64 at best."""
    return max(float(np.finfo(floats.dtype).eps), 2.0**-52)


def is_column(value: Any) -> bool:
    """Whether an argument that may be a scalar is not. It may have no length, as a generator."""
    return isinstance(value, Iterator) or (hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0)
