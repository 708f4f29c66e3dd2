"""How much of the model's work is on real tokens, given the rows' lengths."""

import math
from typing import NamedTuple

import numpy as np

from ..batching.rule import BatchRule, Cost
from ..combinators.split import Split
from ..core.plan import BatchPlan, Plan
from ..inputs.containers import Column
from ..kernels.words import Floats, Ints

_WORTH_A_HINT = 0.1


class Efficiency(NamedTuple):
    """`saving` is the share of the time that `ranks=` would save, if that is worth a hint."""

    fill: float
    step_efficiency: float
    saving: float | None


def _costs(plan: Plan) -> list[Cost | None]:
    """That of each rule that makes some of the batches, or None for a plan that knows no lengths."""
    if isinstance(plan, BatchRule):
        return [plan.cost]
    if isinstance(plan, Split) and plan.division.costs is not None:  # Whoever gives costs adds them up.
        return [cost or Cost(padded=False) for cost in _costs(plan.steps)]
    parts = [part for part in plan.description.parts if isinstance(part, BatchPlan)]
    return [cost for part in parts for cost in _costs(part)] or [None]


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 1.0


class Work:
    """Adds up the batches of all ranks, an epoch at a time."""

    def __init__(self, plan: Plan, lengths: Column, world_size: int, steps: int) -> None:
        costs = _costs(plan)
        rules = [cost for cost in costs if cost is not None]
        budgets = {cost.budget for cost in rules}
        all_ruled = len(rules) == len(costs)
        self._padded = not all_ruled or any(cost.padded for cost in rules)
        self._budget = budgets.pop() if all_ruled and len(budgets) == 1 else math.inf
        self._takes_ranks = all_ruled and (len(rules) > 1 or rules[0].ranks % world_size != 0)
        if isinstance(plan, Split):
            self._budget /= world_size
            self._takes_ranks = False
        self.lengths = lengths.astype(np.float64)
        self._epoch: Floats = np.zeros((steps, world_size))  # What each batch costs.
        self._world_size = world_size
        self._real = 0.0
        self._offered = 0.0
        self._time = 0.0
        self._least_time = 0.0

    def add(self, slots: range, indices: Ints, offsets: Ints) -> None:
        """Count some batches. The slot of each is its step times the world size, plus its rank."""
        lengths = self.lengths[indices]
        if self._padded:
            costs = np.maximum.reduceat(lengths, offsets[:-1]) * np.diff(offsets)
        else:
            costs = np.add.reduceat(lengths, offsets[:-1])
        self._epoch.reshape(-1)[slots.start : slots.stop : slots.step] = costs
        self._real += float(lengths.sum())
        self._offered += float(costs.sum()) if self._budget == math.inf else self._budget * len(costs)

    def end_epoch(self) -> None:
        self._time += float(self._epoch.max(axis=1).sum())
        self._least_time += float(np.sort(self._epoch, axis=None)[:: -self._world_size].sum())

    def efficiency(self) -> Efficiency:
        saving = 1 - _ratio(self._least_time, self._time)
        return Efficiency(
            fill=_ratio(self._real, self._offered),
            step_efficiency=_ratio(self._real, self._world_size * self._time),
            saving=saving if self._takes_ranks and saving > _WORTH_A_HINT else None,
        )
