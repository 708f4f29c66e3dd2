"""Sharding for an array of the user's own."""

from collections.abc import Iterator, KeysView, ValuesView
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.layout import Layout, Tail, check_tail
from ..inputs.aliases import ColumnLike
from ..inputs.arguments import rank_in_world


def scatter(indices: ColumnLike, *, rank: int, world_size: int, tail: Tail = "pad") -> NDArray[Any]:
    """Return this rank's share of any array, as a new array: entries rank, rank + world_size, and so on.

    Args:
        tail: whether an incomplete last step is filled from the start ("pad"), kept ("exact") or left out ("drop").

    Raises:
        TypeError: if `indices` is a single value, such as a size.

    >>> scatter([10, 11, 12, 13, 14], rank=1, world_size=2).tolist()
    [11, 13, 10]
    """
    array = np.asarray(list(indices) if isinstance(indices, Iterator | KeysView | ValuesView) else indices)
    if array.ndim == 0:
        raise TypeError(f"indices must be an array or a list, got {indices!r:.80}")
    layout = Layout(len(array), 1, *rank_in_world(rank, world_size), check_tail(tail))
    return array.take(layout.positions(0, layout.size), axis=0)
