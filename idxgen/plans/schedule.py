"""A different plan from epoch to epoch."""

from typing import Any

from ..kernels.keys import derive_key, purpose
from ..layout import Layout
from ..plan import BatchPlan, FlatPlan, Plan, Runs
from .parts import check_plans

_PURPOSE = purpose("schedule")


class _Schedule(Plan):
    _name = "schedule"

    def __init__(self, plans: list[Any]) -> None:
        self._plans, self._length = plans, len(plans[0])
        self._dataset_size = next((plan.dataset_size for plan in plans if plan.dataset_size is not None), None)
        self._needs_seed = any(plan.needs_seed for plan in plans)
        self._needs_epoch = len(plans) > 1 or plans[0].needs_epoch
        self._default_tail = "exact" if all(plan._default_tail == "exact" for plan in plans) else "pad"
        self._chunk = min(plan._chunk for plan in plans)
        for row, plan in enumerate(plans):
            if self._dataset_size is not None and (
                plan.dataset_size not in (None, self._dataset_size) or plan.reach > self._dataset_size
            ):
                raise ValueError(
                    f"plans must be for one dataset of {self._dataset_size} rows, got {plan!r} at row {row}"
                )

    @property
    def reach(self) -> int:
        return max(plan.reach for plan in self._plans)

    def _identity(self) -> tuple[Any, ...]:
        return "schedule", *self._plans

    def _open(self, seed: int, epoch: int) -> Any:
        first_use = min(epoch, len(self._plans) - 1)
        plan = self._plans[first_use]
        while first_use and self._plans[first_use - 1]._digest == plan._digest:  # No switch, so carry-over goes on.
            first_use -= 1
        return plan._open(derive_key(_PURPOSE, seed, first_use), epoch - first_use)


class _FlatSchedule(_Schedule, FlatPlan):
    pass


class _BatchSchedule(_Schedule, BatchPlan):
    def __init__(self, plans: list[BatchPlan]) -> None:
        super().__init__(plans)
        self._largest = max(plan._largest for plan in plans)

    def _most_indices(self) -> int:
        return max(plan._most_indices() for plan in self._plans)

    def _count_whole(self, layout: Layout) -> int | None:
        counts = {plan._count_whole(layout) for plan in self._plans}
        return counts.pop() if len(counts) == 1 else None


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
    if all(isinstance(plan, Runs) and plan._positions() == stages[0]._positions() for plan in stages):
        return _FlatSchedule([plan._flat for plan in stages]).batch(stages[0]._size)
    return _BatchSchedule(stages)
