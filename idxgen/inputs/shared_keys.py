"""The keys that `distinct` is given, reduced to which rows share one."""

from collections.abc import Callable, Hashable, Mapping
from itertools import chain, count
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from ..kernels.words import Ints
from .columns import check_same_length, is_column
from .containers import Column, in_memory, is_missing, read
from .groups import Groups
from .labels import label_values
from .libraries import columns_of, lists_of, number_texts
from .rows import join_rows
from .sorting import sort_array

_FEW = 8
_ADVICE = "Pass texts, numbers or ids; for a dataset, pass only the columns that must differ"


class SharedKeys(NamedTuple):
    """The keys that are in several rows, numbered from the commonest. Equal counts go by first appearance.

    Attributes:
        rows: the size of the dataset.
        owners: with `numbers`, an entry for each time that a row has such a key, by row and then by key.
        counts: how many rows each key is in.
        commonest: the value of key 0, or None if no key is shared.
    """

    rows: int
    owners: Ints
    numbers: Ints
    counts: Ints
    commonest: Any


class _Entries(NamedTuple):
    """A column as one value after another, with the row of each."""

    rows: int
    owners: Ints
    values: Any


def _is_list(row: Any) -> bool:
    return is_column(row) and not isinstance(row, str | bytes | Mapping)


def _as_list(row: Any) -> Any:
    if isinstance(row, set | frozenset):  # Its own order differs between ranks.
        return sorted(row, key=repr)
    return (row.tolist() if hasattr(row, "tolist") else row) if _is_list(row) else [row]


def _lists_in(column: Any) -> tuple[Column, Any] | None:
    """Return how many keys each row has and all of them, unless each row is one key."""
    if lists := lists_of(column, missing_is_empty=True):
        return lists
    if getattr(column, "ndim", 1) == 2:
        return join_rows(np.asanyarray(column), list)
    rows = (row.as_py() if hasattr(row, "as_py") else row for row in column)
    if not _is_list(next((row for row in rows if _is_list(row) or not is_missing(row)), None)):
        return None
    return join_rows(
        column if isinstance(column, list | tuple) else np.asarray(column), lambda rows: list(map(_as_list, rows))
    )


def _check_first(first: list[Any]) -> None:
    read(_as_list(first[0]) if first else first, "keys")


def _entries_of(column: Any) -> _Entries:
    if isinstance(column, Groups):
        numbers = column.class_numbers()
        owners = np.flatnonzero(numbers >= 0).astype(np.int64)
        is_composite = isinstance(column.classes[0], tuple)
        labels = np.array(list(map(repr, column.classes)), object) if is_composite else column.classes
        return _Entries(len(numbers), owners, labels[numbers[owners]])
    column = in_memory(column, "keys", _check_first)
    rows = np.arange(len(column), dtype=np.int64)
    if lists := _lists_in(column):
        return _Entries(len(rows), rows.repeat(lists[0]), lists[1])
    return _Entries(len(rows), rows, column)


def _number(columns: list[Any]) -> tuple[Ints, Callable[[int], Any]]:
    """Return a code for each value, or -1 if it is missing, and a function from a code to its value.

    Codes ascend in order of first appearance, so they come to the same from any container.
    """
    if texts := number_texts(columns):
        return texts
    readings = [read(column, "keys") for column in columns]
    missing = np.concatenate([np.zeros(len(values), bool) if gaps is None else gaps for values, gaps in readings])
    present, value_of = _number_present([values for values, _ in readings if len(values)])
    codes = np.full(len(missing), -1, np.int64)
    codes[~missing] = present
    return codes, value_of


def _number_present(columns: list[Column]) -> tuple[Ints, Callable[[int], Any]]:
    if columns and all(np.can_cast(column.dtype, np.int64) for column in columns):
        integers = np.concatenate(columns, dtype=np.int64)
        _, offsets, places, _ = sort_array(integers, "keys")
        codes = np.empty_like(integers)
        codes[places] = places.take(offsets[:-1]).repeat(np.diff(offsets))
        return codes, integers.item
    values = list(chain.from_iterable(map(label_values, columns)))
    first_places: dict[Any, int] = {}
    try:
        return np.fromiter(map(first_places.setdefault, values, count()), np.int64, len(values)), values.__getitem__
    except TypeError:
        stray = next(value for value in values if not isinstance(value, Hashable))
        raise TypeError(f"keys must be hashable, got {stray!r:.80}. {_ADVICE}") from None


def _sorted_pairs(owners: Ints, numbers: Ints, bound: int) -> tuple[Ints, Ints]:
    """Return the distinct pairs, by owner and then by number."""
    pairs = np.sort(owners * bound + numbers)
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], bound)


def _refuse_bare_columns(keys: Any) -> None:
    """A few long lists of one length are most likely columns, and would be read as so many rows."""
    if isinstance(keys, list | tuple) and 1 < len(keys) <= _FEW and all(map(_is_list, keys)):
        lengths = set(map(length_hint, keys))
        if len(lengths) == 1 and max(lengths) > _FEW:
            raise TypeError(
                f"keys looks like {len(keys)} columns of {max(lengths)} rows. Pass them as a mapping, such as "
                "{'anchor': anchors, 'positive': positives}. If they are rows, pass {'keys': rows}"
            )


def read_shared_keys(keys: Any) -> SharedKeys:
    _refuse_bare_columns(keys)
    given = list(keys.values()) if isinstance(keys, Mapping) else columns_of(keys)
    columns = list(map(_entries_of, given))
    if not columns or not columns[0].rows:
        raise ValueError("keys must not be empty")
    for column in columns:
        check_same_length(columns[0].rows, "the first", column.rows, "each column of keys")
    codes, value_of = _number([column.values for column in columns])
    bound = len(codes) + 1
    is_repeated = np.bincount(codes + 1, minlength=1) > 1
    is_repeated[0] = False
    repeated = np.flatnonzero(is_repeated.take(codes + 1))
    owners = np.concatenate([column.owners for column in columns])
    owners, codes = _sorted_pairs(owners.take(repeated), codes.take(repeated), bound)
    counts = np.bincount(codes).astype(np.int64)
    shared = np.flatnonzero(counts > 1)  # The others were repeated only within a row.
    shared = shared[np.argsort(-counts[shared], kind="stable")]
    numbers = np.full(len(counts), -1, np.int64)
    numbers[shared] = np.arange(len(shared), dtype=np.int64)
    numbers = numbers.take(codes)
    owners, numbers = _sorted_pairs(owners[numbers >= 0], numbers[numbers >= 0], bound)
    return SharedKeys(
        columns[0].rows, owners, numbers, counts[shared], value_of(int(shared[0])) if len(shared) else None
    )
