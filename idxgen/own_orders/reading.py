"""From the user's indices and batches to checked arrays."""

from collections.abc import Iterable, Mapping, Set
from itertools import chain, islice
from typing import Any

import numpy as np

from ..arithmetic import offsets_of
from ..inputs.arguments import MAX_BATCH
from ..inputs.columns import read_integers, refuse_rows
from ..kernels.words import Ints


def listed(values: Any, name: str, most: int | None = None) -> Any:
    """An array, list, tuple or range as it is, or a list of the first `most` values of any other ordered iterable."""
    has_order = isinstance(values, Iterable) and not isinstance(values, str | bytes | Set | Mapping)
    if not has_order or getattr(values, "ndim", 1) == 0:
        raise TypeError(f"{name} must be a list, an array or a generator, got {values!r:.80}")
    is_plain = hasattr(values, "__array__") or type(values) in (list, tuple, range)
    return values if is_plain else list(islice(values, most))


def read_indices(values: Any, name: str, dataset_size: int | None) -> Ints:
    indices = read_integers(values, name)
    if dataset_size is not None:
        refuse_rows(indices >= dataset_size, indices, name, f"be below dataset_size={dataset_size}")
    return indices


def _as_list(batch: Any, name: str) -> Any:
    values = listed(batch, name, MAX_BATCH + 1)
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _end_to_end(lists: Any, name: str) -> tuple[Any, Ints]:
    """All values as one column, and the size of each batch."""
    rows = np.asanyarray(lists) if hasattr(lists, "__array__") else lists
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        return rows.reshape(-1), np.full(len(rows), rows.shape[1], np.int64)
    kinds = set(map(type, rows))
    are_alike_arrays = kinds == {np.ndarray} and {(row.dtype, row.ndim) for row in rows} == {(rows[0].dtype, 1)}
    if not are_alike_arrays and not kinds <= {list, tuple}:
        rows = [_as_list(row, f"row {number} of {name}, a batch,") for number, row in enumerate(rows)]
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    return (np.concatenate(list(rows)) if are_alike_arrays else list(chain.from_iterable(rows))), sizes


def read_batches(lists: Any, name: str, dataset_size: int | None) -> tuple[Ints, Ints]:
    """The batches end to end, and their offsets."""
    values, sizes = _end_to_end(lists, name)
    refuse_rows((sizes < 1) | (sizes > MAX_BATCH), sizes, f"the batches in {name}", f"hold 1 to {MAX_BATCH} indices")
    indices = read_indices(values, f"{name}, laid end to end,", dataset_size)
    if len(indices) != sizes.sum():
        raise TypeError(f"the batches in {name} must hold single indices, got {values[0]!r:.80}")
    return indices, offsets_of(sizes)
