"""A plan for `items`: a size, an array of indices, or a range, which is never written out."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..combinators.indices import MappedIndices
from ..combinators.over import map_indices
from ..core.plan import FlatPlan
from ..core.shard import spans
from ..fingerprint import Identity
from ..inputs.items import is_index_range, size_or_indices
from ..kernels.words import Ints

_LONGEST_AS_ARRAY = 2**31
_PIECE = 2**16


class _OnRange(MappedIndices, FlatPlan):
    def __init__(self, inner: FlatPlan, rows: range) -> None:
        super().__init__(inner, None, max(rows[0], rows[-1]))
        self._rows = rows

    def identity(self) -> Identity:
        return "over range", self._inner, self._rows.start, self._rows.step

    @cached_property
    def digest(self) -> str:
        """That of the same indices as an array, where they could be one, so that either loads the other's states."""
        if len(self._rows) > _LONGEST_AS_ARRAY:
            return super().digest
        digest = hashlib.sha256(f"over;{self._inner.digest};[{len(self._rows)}]".encode())
        for start, end in spans(len(self._rows), _PIECE):
            piece = np.arange(start, end, dtype="<i8")
            self._to_rows(piece)
            digest.update(piece.data)
        return digest.hexdigest()[:32]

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
