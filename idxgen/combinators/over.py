"""A plan with its indices mapped through a table."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from ..core.description import Feed
from ..core.layout import Layout
from ..core.plan import AnyPlan, BatchPlan, FlatPlan, Plan
from ..core.shard import Batches, BatchReader, FlatReader
from ..fingerprint import Identity
from ..inputs.arguments import integer
from ..inputs.columns import read_integers
from ..inputs.items import size_or_indices
from ..kernels.lookup import gather
from ..kernels.words import Ints
from .batch import Batched


class _MappedIndices(Plan):
    def __init__(self, inner: Plan, rows: Ints, dataset_size: int | None, highest: int) -> None:
        name = f"{inner.description.name}.over(...)"
        description = inner.description._replace(
            name=name, dataset_size=dataset_size, highest_index=highest, parts=(inner,)
        )
        super().__init__(description)
        self._inner = inner
        self._rows = rows

    def identity(self) -> Identity:
        return "over", self._inner, self._rows

    def mixing(self, drawn: int) -> Identity:
        return self._inner.mixing(drawn)

    def feeds(self) -> Iterator[Feed]:
        yield Feed(self._inner, Fraction(len(self)), self._rows.item)

    def check_resume(self, position: int, world_size: int) -> None:
        self._inner.check_resume(position, world_size)

    def open(self, seed: int, epoch: int) -> Any:
        return self._mapped(self._inner.open(seed, epoch))

    def open_stream(self, seed: int, start: int) -> Any:
        return self._mapped(self._inner.open_stream(seed, start))

    def _mapped(self, read: Any) -> Any:
        raise NotImplementedError


class _FlatOver(_MappedIndices, FlatPlan):
    def _mapped(self, read: FlatReader) -> FlatReader:
        def read_rows(values: Ints) -> None:
            read(values)
            gather(self._rows, values)

        return read_rows


class _BatchOver(_MappedIndices, BatchPlan):
    def count_indices(self, layout: Layout) -> int | None:
        return self._inner.count_indices(layout)

    def _mapped(self, read: BatchReader) -> BatchReader:
        def read_rows(numbers: Ints) -> Batches:
            indices, offsets = read(numbers)
            gather(self._rows, indices)
            return indices, offsets

        return read_rows


def _map_indices(plan: Plan, rows: Ints, dataset_size: int | None) -> Any:
    if isinstance(plan, Batched):
        return Batched(_map_indices(plan.flat, rows, dataset_size), plan.size, plan.interleaved)
    highest = int(rows.max(initial=-1))
    if dataset_size is not None and highest >= dataset_size:
        raise ValueError(f"indices must be below dataset_size={dataset_size}, got {highest} at row {rows.argmax()}")
    kind = _FlatOver if isinstance(plan, FlatPlan) else _BatchOver
    return kind(plan, rows, dataset_size, highest)


def over(plan: AnyPlan, indices: Any, dataset_size: int | None) -> AnyPlan:
    if hasattr(indices, "dataset") and hasattr(indices, "indices"):  # Reading it would load every item.
        raise TypeError(f"indices must be row numbers, got the dataset {indices!r:.80}; pass its .indices")
    rows = read_integers(indices, "indices")
    if len(rows) < plan.index_bound or plan.dataset_size not in (None, len(rows)):
        raise ValueError(
            f"indices must name each of the plan's {plan.index_bound} rows, got {len(rows)} entries. For a subset, "
            "build the plan from the subset's rows alone. balanced(labels[indices]) is for a dataset of just "
            "those rows, such as one from random_split, and balanced(labels[indices]).over(indices) for the whole one"
        )
    return _map_indices(plan, rows, None if dataset_size is None else integer(dataset_size, "dataset_size"))


def on_items(items: Any, build: Callable[[int], FlatPlan]) -> FlatPlan:
    """Build a plan for the number of items, and map it onto them if they are an array."""
    size, indices = size_or_indices(items)
    return build(size) if indices is None else _map_indices(build(size), indices, None)
