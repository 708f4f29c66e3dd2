"""A plan with its indices mapped through a table."""

from typing import Any

from ..core.plan import AnyPlan, BatchPlan, FlatPlan, Plan, refuse_split
from ..fingerprint import Identity
from ..inputs.arguments import integer
from ..inputs.columns import read_integers
from ..kernels.lookup import gather
from ..kernels.words import Ints
from .batch import Batched
from .indices import MappedIndices


class _Over(MappedIndices):
    def __init__(self, inner: Plan, rows: Ints, dataset_size: int | None, highest: int) -> None:
        super().__init__(inner, dataset_size, highest)
        self._rows = rows

    def identity(self) -> Identity:
        return "over", self._inner, self._rows

    def _around(self, inner: Any) -> Plan:
        return map_indices(inner, self._rows, self.dataset_size)

    def _to_rows(self, indices: Ints) -> None:
        gather(self._rows, indices)


class _FlatOver(_Over, FlatPlan):
    pass


class _BatchOver(_Over, BatchPlan):
    pass


def map_indices(plan: Plan, rows: Ints, dataset_size: int | None) -> Any:
    if isinstance(plan, Batched):
        return Batched(map_indices(plan.flat, rows, dataset_size), plan.size, plan.interleaved)
    highest = int(rows.max(initial=-1))
    if dataset_size is not None and highest >= dataset_size:
        raise ValueError(f"indices must be below dataset_size={dataset_size}, got {highest} at row {rows.argmax()}")
    kind = _FlatOver if isinstance(plan, FlatPlan) else _BatchOver
    return kind(plan, rows, dataset_size, highest)


def over(plan: AnyPlan, indices: Any, dataset_size: int | None) -> AnyPlan:
    refuse_split(plan, "Call .over(indices) before it")
    if hasattr(indices, "dataset") and hasattr(indices, "indices"):  # Reading it would load every item.
        raise TypeError(f"indices must be row numbers, got the dataset {indices!r:.80}; pass its .indices")
    rows = read_integers(indices, "indices")
    if len(rows) < plan.index_bound or plan.dataset_size not in (None, len(rows)):
        raise ValueError(
            f"indices must name each of the plan's {plan.index_bound} rows, got {len(rows)} entries. For a subset, "
            "build the plan from the subset's rows alone. balanced(labels[indices]) is for a dataset of just "
            "those rows, such as one from random_split, and balanced(labels[indices]).over(indices) for the whole one"
        )
    return map_indices(plan, rows, None if dataset_size is None else integer(dataset_size, "dataset_size"))
