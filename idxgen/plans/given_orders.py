"""From the user's indices and batches to checked arrays."""

from functools import partial
from typing import Any

import numpy as np

from ..arithmetic import offsets_of
from ..inputs.arguments import MAX_BATCH
from ..inputs.columns import read_integers, refuse_rows
from ..inputs.rows import join_rows, listed
from ..kernels.words import Ints


def read_indices(values: Any, name: str, dataset_size: int | None) -> Ints:
    indices = read_integers(values, name)
    if dataset_size is not None:
        refuse_rows(indices >= dataset_size, indices, name, f"be below dataset_size={dataset_size}")
    return indices


def _as_lists(name: str, batches: Any) -> list[Any]:
    rows = (listed(row, f"row {number} of {name}, a batch,", MAX_BATCH + 1) for number, row in enumerate(batches))
    return [row.tolist() if hasattr(row, "tolist") else list(row) for row in rows]


def read_batches(lists: Any, name: str, dataset_size: int | None) -> tuple[Ints, Ints]:
    """The batches end to end, and their offsets."""
    rows = np.asanyarray(lists) if hasattr(lists, "__array__") else lists
    sizes, values = join_rows(rows, partial(_as_lists, name))
    refuse_rows((sizes < 1) | (sizes > MAX_BATCH), sizes, f"the batches in {name}", f"hold 1 to {MAX_BATCH} indices")
    indices = read_indices(values, f"{name}, laid end to end,", dataset_size)
    if len(indices) != sizes.sum():
        raise TypeError(f"the batches in {name} must hold single indices, got {values[0]!r:.80}")
    return indices, offsets_of(sizes)
