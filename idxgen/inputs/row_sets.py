"""A set of rows that many indices are looked up in."""

from collections.abc import Set
from typing import Any

import numpy as np

from ..kernels.tally import places_passing
from ..kernels.words import Ints
from ..unpickling import HoldsTables
from .columns import is_column, read_integers

_SPARE_BITS = 4  # Of the filter, which then lets few other indices through to the search.


class RowSet(HoldsTables):
    """`rows` are distinct and ascend."""

    def __init__(self, rows: Ints) -> None:
        self.rows = rows
        self._filter = np.zeros(1 << max(len(rows).bit_length() + _SPARE_BITS, 12), np.uint8)
        self._filter[rows & (len(self._filter) - 1)] = 1

    def places_in(self, indices: Ints) -> Ints:
        """Return the places of the indices that are in the set."""
        places = places_passing(self._filter, indices)
        candidates = indices[places]
        return places[self.rows.take(self.rows.searchsorted(candidates), mode="clip") == candidates]


def read_row_set(rows: Any, name: str, bound: int | None) -> RowSet:
    """Read one row or several, in any order. They must be below the bound, if there is one."""
    listed = list(rows) if isinstance(rows, Set) else rows if is_column(rows) else [rows]
    distinct = np.unique(read_integers(listed, name))
    if bound is not None and len(distinct) and distinct[-1] >= bound:
        raise ValueError(f"{name} must be below {bound}, which is how many there are, got {distinct[-1]}")
    return RowSet(distinct)
