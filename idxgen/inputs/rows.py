"""Rows that each hold several values, such as batches or lists of labels."""

from collections.abc import Callable, Iterable, Mapping, Set
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import numpy as np

from ..kernels.words import Ints

_PIECE = 2**14


def listed(values: Any, name: str, most: int | None = None) -> Any:
    """An array, list, tuple or range as it is, or a list of the first `most` values of any other ordered iterable."""
    has_order = isinstance(values, Iterable) and not isinstance(values, str | bytes | Set | Mapping)
    if not has_order or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"{name} must be a list, an array or a generator, got {values!r:.80}")
    is_plain = hasattr(values, "__array__") or type(values) in (list, tuple, range)
    return values if is_plain else list(islice(values, most))


def join_rows(rows: Any, as_lists: Callable[[Any], Any]) -> tuple[Ints, Any]:
    """How many values each row has, and all of them as one column.

    Unless the rows are lists, tuples or arrays of one type, `as_lists` checks them and turns them into those.
    """
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        return np.full(len(rows), rows.shape[1], np.int64), np.ravel(rows)
    kinds = set(map(type, rows))
    if kinds == {np.ndarray} and len(set(map(attrgetter("dtype", "ndim"), rows))) == rows[0].ndim == 1:
        # In pieces, because NumPy takes 32 bytes for each array that it joins.
        pieces = [np.concatenate(rows[start : start + _PIECE]) for start in range(0, len(rows), _PIECE)]
        return _sizes(rows), np.concatenate(pieces)
    if not kinds <= {list, tuple}:
        rows = as_lists(rows)
    return _sizes(rows), list(chain.from_iterable(rows))


def _sizes(rows: Any) -> Ints:
    return np.fromiter(map(len, rows), np.int64, len(rows))
