"""The `items` and `num_samples` arguments that several plans take."""

from collections.abc import Callable
from typing import Any

from ..inputs.arguments import integer
from ..inputs.columns import size_or_indices
from ..plan import FlatPlan


def on_items(items: Any, build: Callable[[int], FlatPlan]) -> FlatPlan:
    """Build a plan for the number of items, and map it onto them if they are an array."""
    size, indices = size_or_indices(items)
    return build(size) if indices is None else build(size)._over(indices, None)


def sample_count(num_samples: Any, size: int) -> int:
    """The length of an epoch drawn from `size` items, by default as many."""
    length = size if num_samples is None else integer(num_samples, "num_samples")
    if length and not size:
        raise ValueError(f"items must not be empty when {length} samples are to be drawn from them")
    return length
