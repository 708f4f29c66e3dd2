"""The keys that `grouped` is given, and a batch size for each."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..inputs.arguments import integer
from ..inputs.containers import Column, in_memory, read
from ..inputs.groups import Groups, as_groups
from ..inputs.numbering import Numbering, number_groups, number_values
from ..kernels.words import Ints

_FEW_KEYS = 16  # So many fractional keys may well all differ.


def _fractions(keys: Any) -> Column | None:
    """The keys, if they are a plain column of floats with none missing."""
    with suppress(TypeError, ValueError):
        column, missing = read(keys, "keys")
        if column.dtype.kind == "f" and missing is None:
            return column
    return None


def read_keys(keys: Any) -> tuple[Groups, Column]:
    """The rows by key, and the distinct keys. Unlike labels, keys may be fractional."""
    if isinstance(keys, Groups):
        return keys, keys.classes
    keys = in_memory(keys, "keys", lambda first: _fractions(first) is not None or read_keys(first))
    try:
        groups = as_groups(keys, "keys", ignore=())
    except ValueError:
        if (column := _fractions(keys)) is None:
            raise
    else:
        return groups, groups.classes
    distinct, numbers = np.unique(column, return_inverse=True)
    if len(distinct) > max(_FEW_KEYS, 0.9 * len(column)):
        raise ValueError(
            f"keys must repeat, got {len(distinct)} distinct fractions in {len(column)} rows, so most batches would "
            "hold one row. Round them with np.round(keys, 1), or bin them with np.digitize(keys, edges)"
        )
    return Groups(numbers, ignore=(), name="keys"), distinct


def number_keys(keys: Any) -> Numbering:
    """A plain array of integers is numbered without sorting its rows."""
    if (
        type(keys) is np.ndarray
        and keys.ndim == 1
        and keys.dtype.kind in "iu"
        and keys.dtype != np.uint64
        and len(keys)
    ):
        return number_values(keys)
    groups, distinct = read_keys(keys)
    return number_groups(groups)._replace(labels=distinct)


def _as_written(key: Any, batch_size: Mapping[Any, int]) -> Any:
    """A column of narrow floats holds only the nearest value to the 1.33 that the mapping names."""
    if isinstance(key, float) and key not in batch_size:
        written = [name for name in batch_size if isinstance(name, float)]
        with np.errstate(over="ignore"):
            matches = (name for kind in (np.float32, np.float16) for name in written if float(kind(name)) == key)
            return next(matches, key)
    return key


def read_batch_sizes(batch_size: Any, keys: Column, most: int) -> Ints:
    """One for each key."""
    if not isinstance(batch_size, Mapping):
        return np.full(len(keys), integer(batch_size, "batch_size", 1, most), np.int64)
    sizes = []
    for key in keys.tolist():
        try:
            size = batch_size[_as_written(key, batch_size)]
        except KeyError:
            raise ValueError(f"batch_size must have a count for every key, got none for {key!r:.80}") from None
        sizes.append(integer(size, f"batch_size[{key!r:.80}]", 1, most))
    return np.array(sizes, np.int64)
