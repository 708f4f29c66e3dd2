"""A different plan from epoch to epoch."""

from typing import Any

from ..core.description import Description
from ..core.layout import Layout
from ..core.plan import BatchPlan, FlatPlan, Plan
from ..fingerprint import Identity
from ..kernels.keys import derive_key, purpose
from .batch import Batched, kept_whole
from .parts import check_plans

_PURPOSE = purpose("schedule")


class _Schedule(Plan):
    def __init__(self, plans: list[Any]) -> None:
        stages = [plan.description for plan in plans]
        description = Description(
            "schedule",
            length=len(plans[0]),
            dataset_size=_one_dataset_size(plans),
            needs_seed=any(stage.needs_seed for stage in stages),
            needs_epoch=len(plans) > 1 or plans[0].needs_epoch,
            default_tail="exact" if all(stage.default_tail == "exact" for stage in stages) else "pad",
            batch_size=max(stage.batch_size for stage in stages),
            short_batches=next((stage.short_batches for stage in stages if stage.short_batches), None),
            chunk=min(stage.chunk for stage in stages),
            highest_index=max(plan.index_bound for plan in plans) - 1,
            parts=tuple(plans),
        )
        super().__init__(description)
        self._plans = plans

    def identity(self) -> Identity:
        return "schedule", *self._plans

    def _first_use(self, epoch: int) -> int:
        """The epoch since which this epoch's plan has been in use."""
        first_use = min(epoch, len(self._plans) - 1)
        while first_use and self._plans[first_use - 1].digest == self._plans[first_use].digest:
            first_use -= 1
        return first_use

    def open(self, seed: int, epoch: int) -> Any:
        first_use = self._first_use(epoch)
        return self._plans[first_use].open(derive_key(_PURPOSE, seed, first_use), epoch - first_use)


class _FlatSchedule(_Schedule, FlatPlan):
    pass


class _BatchSchedule(_Schedule, BatchPlan):
    def count_indices(self, layout: Layout) -> int | None:
        counts = {plan.count_indices(layout) for plan in self._plans}
        return counts.pop() if len(counts) == 1 else None


def _one_dataset_size(plans: list[Plan]) -> int | None:
    size = next((plan.dataset_size for plan in plans if plan.dataset_size is not None), None)
    for row, plan in enumerate(plans):
        if size is not None and (plan.dataset_size not in (None, size) or plan.index_bound > size):
            raise ValueError(f"plans must be for one dataset of {size} rows, got {plan!r} at row {row}")
    return size


def schedule(plans: Any) -> Any:
    """Use plans[e] in epoch e, and the last one from then on. All are flat or all are batched, of one length.

    Each plan gets a seed of its own and counts epochs from its first use, so coverage and carry-over start
    afresh at a switch. The same plan in consecutive epochs is no switch.

    >>> from idxgen import tempered
    >>> labels = [0] * 90 + [1] * 10
    >>> plan = schedule([tempered(labels, power=power) for power in (1, 0.5, 0)])
    >>> [int((plan.indices(seed=0, epoch=epoch) >= 90).sum()) for epoch in range(4)]
    [10, 25, 50, 50]
    """
    stages = check_plans(plans)
    flat = isinstance(stages[0], FlatPlan)
    for row, plan in enumerate(stages):
        if isinstance(plan, FlatPlan) != flat:
            raise TypeError(f"plans must be all flat or all batched, got {stages[0]!r} and, at row {row}, {plan!r}")
        if len(plan) != len(stages[0]):
            raise ValueError(f"plans must have one length, got {len(stages[0])} and, at row {row}, {len(plan)}")
    if flat:
        return _FlatSchedule(stages)
    all_cut_from_flat = all(isinstance(plan, Batched) for plan in stages)
    if all_cut_from_flat and len({(len(plan.flat), plan.size) for plan in stages}) == 1:
        return _FlatSchedule([plan.flat for plan in stages]).batch(stages[0].size)
    return _BatchSchedule(list(map(kept_whole, stages)))
