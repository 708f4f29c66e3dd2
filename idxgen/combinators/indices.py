"""A plan that gives other rows for the indices of another."""

from abc import abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from ..core.description import Supply
from ..core.layout import Layout
from ..core.past import Past, Twin
from ..core.plan import FlatPlan, Plan, numbered_blocks_of, past_of, twin_of
from ..core.strands import Strand
from ..kernels.words import Ints


class MappedIndices(Plan):
    """A subclass writes `identity` and `_to_rows`, and is also a `FlatPlan` or `BatchPlan`, as the inner plan is."""

    def __init__(self, inner: Plan, dataset_size: int | None, highest: int) -> None:
        name = f"{inner.description.name}.over(...)"
        description = inner.description._replace(
            name=name, dataset_size=dataset_size, highest_index=highest, parts=(inner,)
        )
        super().__init__(description)
        self._inner = inner

    @abstractmethod
    def _to_rows(self, indices: Ints) -> None:
        """Replace indices of the inner plan with those of this one."""

    def _to_row(self, index: int) -> int:
        indices = np.array([index], np.int64)
        self._to_rows(indices)
        return int(indices[0])

    def _around(self, inner: Any) -> Plan | None:
        """Return the same mapping of another plan. Without one, no state loads from another length."""
        return None

    def _past(self, drawn: int) -> Past:
        return past_of(self._inner, drawn)._replace(rows=self.index_bound)

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        inner = twin_of(self._inner, length, length_was_given)
        if inner is None or (mapped := self._around(inner.plan)) is None:
            return None
        return inner._replace(plan=mapped)

    def _numbered_blocks(self) -> Plan:
        return numbered_blocks_of(self._inner)

    def _strands(self, start: int, draws: Fraction) -> Iterator[Strand]:
        yield Strand(self._inner, start, draws, to_rows=(self._to_rows,))

    def supplies(self) -> Iterator[Supply]:
        yield Supply(self._inner, Fraction(len(self)), self._to_row)

    def group_size(self, epoch: int) -> int:
        return self._inner.group_size(epoch)

    def check_resume(self, position: int, world_size: int) -> None:
        self._inner.check_resume(position, world_size)

    def count_indices(self, layout: Layout) -> Any:
        return self._inner.count_indices(layout)

    def open(self, seed: int, epoch: int) -> Any:
        return self._mapped(self._inner.open(seed, epoch))

    def open_stream(self, seed: int, start: int) -> Any:
        return self._mapped(self._inner.open_stream(seed, start))

    def _mapped(self, read: Any) -> Any:
        is_flat = isinstance(self, FlatPlan)

        def read_rows(values: Ints) -> Any:
            batches = read(values)
            self._to_rows(values if is_flat else batches[0])
            return batches

        return read_rows
