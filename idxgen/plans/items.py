"""A plan for `items`: a size, an array of indices, or a range, which is never written out."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..combinators.indices import MappedIndices
from ..combinators.over import map_indices
from ..core.plan import FlatPlan
from ..core.shard import spans
from ..fingerprint import Identity, Pieces
from ..inputs.items import is_index_range, size_or_indices
from ..kernels.words import Ints

_LONGEST_AS_ARRAY = 2**31
_PIECE = 2**16


class _OnRange(MappedIndices, FlatPlan):
    def __init__(self, inner: FlatPlan, rows: range) -> None:
        super().__init__(inner, None, max(rows[0], rows[-1]))
        self._rows = rows

    def identity(self) -> Identity:
        """That of the same indices as an array, where they could be one, so that either loads the other's states."""
        if len(self._rows) > _LONGEST_AS_ARRAY:
            return "over range", self._inner, self._rows.start, self._rows.step
        return "over", self._inner, Pieces(len(self._rows), self._pieces)

    def _pieces(self) -> Iterator[Ints]:
        for start, end in spans(len(self._rows), _PIECE):
            piece = np.arange(start, end, dtype=np.int64)
            self._to_rows(piece)
            yield piece

    def _around(self, inner: Any) -> FlatPlan:
        return _OnRange(inner, self._rows)

    def _to_rows(self, values: Ints) -> None:
        values *= self._rows.step
        values += self._rows.start


def on_items(items: Any, build: Callable[[int], FlatPlan]) -> FlatPlan:
    """Build a plan for the number of items, and map it onto them if they are a range or an array."""
    if is_index_range(items):
        return _OnRange(build(len(items)), items)
    size, indices = size_or_indices(items)
    return build(size) if indices is None else map_indices(build(size), indices, None)
