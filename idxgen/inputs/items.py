"""The `items` and `num_samples` arguments that several plans take."""

from typing import Any, TypeGuard

from ..kernels.words import Ints
from .arguments import MAX_LENGTH, integer
from .columns import is_column, read_integers


def is_index_range(items: Any) -> TypeGuard[range]:
    """Whether it is a range of several valid indices, which need not be read one by one."""
    return isinstance(items, range) and bool(items[1:]) and all(0 <= end < MAX_LENGTH for end in (items[0], items[-1]))


def size_or_indices(items: Any) -> tuple[int, Ints | None]:
    """How many items there are, and their indices unless `items` is just that size."""
    if not is_column(items) or isinstance(items, str):
        return integer(items, "items"), None
    if isinstance(items, range) and items[MAX_LENGTH:]:
        raise ValueError(f"items must hold at most 2^62 indices, got {items}")
    indices = read_integers(items, "items")
    return len(indices), indices


def sample_count(num_samples: Any, size: int) -> int:
    """The length of an epoch drawn from `size` items, by default as many."""
    length = size if num_samples is None else integer(num_samples, "num_samples")
    if length and not size:
        raise ValueError(f"items must not be empty when {length} samples are to be drawn from them")
    return length
