"""The call that built a plan, as values for a run's log. It keeps no column, and hashes none until it is asked."""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sized
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ..fingerprint import Identified

Function = TypeVar("Function", bound=Callable[..., Any])

_PARTS = ("self", "source", "plans")  # The arguments that hold other plans.


class ColumnNote(NamedTuple):
    """It stands for a column. The length is None where the column could not tell it."""

    length: int | None


class Call(NamedTuple):
    """`parts` is None where they came from an iterator."""

    name: str
    arguments: dict[str, Any]
    parts: tuple[Any, ...] | None


def as_json(value: Any) -> Any:
    """Return a copy in plain values, with text for anything else."""
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, np.floating):  # The widest kind has no Python value.
        return as_json(float(value))
    if hasattr(value, "items"):
        return {str(key): as_json(entry) for key, entry in value.items()}
    if hasattr(value, "tolist") and getattr(getattr(value, "dtype", None), "kind", None) not in ("m", "M"):
        return as_json(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, Iterator):
        return "an iterator"
    return getattr(value, "__qualname__", type(value).__name__) if callable(value) else str(value)


def _note(column: Any) -> Any:
    if column is None or type(column) is int:  # Some arguments are a column or a size.
        return column
    if isinstance(column, tuple) and len(column) == 1 and getattr(column[0], "ndim", 0) == 1:
        return _note(column[0])  # From np.where(mask).
    if isinstance(column, Mapping) and column:  # Several columns of one length.
        return _note(next(iter(column.values())))
    if isinstance(column, Identified):
        return ColumnNote(cast(Any, column).dataset_size)
    if isinstance(column, Iterator):
        return ColumnNote(None)
    if shape := getattr(column, "shape", None):
        return ColumnNote(shape[0])
    is_column = shape is None and isinstance(column, Sized) and not isinstance(column, range)
    return ColumnNote(len(column)) if is_column else as_json(column)


def _parts_among(given: dict[str, Any]) -> tuple[Any, ...] | None:
    if "plans" in given:
        return tuple(given["plans"]) if isinstance(given["plans"], Sized) else None  # type: ignore[arg-type]
    return tuple(given[name] for name in _PARTS if given.get(name) is not None)


def recorded(columns: Collection[str] = (), hidden: Collection[str] = ()) -> Callable[[Function], Function]:
    """Let the new plan that a public call returns remember that call, without its `hidden` arguments."""

    def decorate(function: Function) -> Function:
        names = list(inspect.signature(function).parameters)

        @wraps(function)
        def build(*positional: Any, **named: Any) -> Any:
            plan = function(*positional, **named)
            given = dict(zip(names, positional, strict=False), **named)
            arguments = {
                name: _note(value) if name in columns else as_json(value)
                for name, value in given.items()
                if name not in _PARTS and name not in hidden
            }
            plan._built_by = Call(function.__name__, arguments, _parts_among(given))
            return plan

        return cast(Function, build)

    return decorate
