"""How much the mixture differs from step to step, beside what a plain shuffle would give."""

import math

import numpy as np

from ..arithmetic import offsets_of
from ..batching.rule import BatchRule
from ..batching.scanning.column import strands_in
from ..combinators.indices import MappedIndices
from ..combinators.split import Split
from ..core.plan import Plan
from ..core.receiving import Received
from ..core.stream import batch_sizes
from ..kernels.spread import ROW_SQUARES, STEP_PRODUCTS, STEP_SQUARES, SUMS, TOTAL, add_steps
from ..kernels.words import Floats, Ints
from .classes import RowSets

_WORTH_A_HINT = 1.5
_ROUNDING = 1e-9  # A variance that is so small beside its terms is none.


class Spread:
    """It adds up, over steps and sets, the squared difference between a set's length in a step and its share of that.

    A shuffle of the epoch's samples, cut into steps of the same lengths, would give `_expected` for that sum.
    """

    def __init__(self, sets: RowSets, lengths: Floats | None, world_size: int) -> None:
        self._lengths = lengths
        self._world_size = world_size
        numbers = np.arange(len(sets.names), dtype=np.int64)
        self._source_ends: Ints | None = None
        if isinstance(sets.members, slice):  # Sources are runs of rows, which can be too many to list.
            self._source_ends = sets.offsets[1:]
            self._sets = offsets_of(np.ones_like(numbers)), numbers
        else:
            by_row = numbers.repeat(np.diff(sets.offsets)).take(sets.members.argsort())
            self._sets = offsets_of(np.bincount(sets.members, minlength=sets.rows)), by_row
        self._sums = np.zeros((SUMS, len(numbers) + 1))
        self._in_step = np.zeros(len(numbers) + 3, np.int64)
        self._observed = 0.0
        self._expected = 0.0

    def add(self, received: Received) -> None:
        """Count some batches, which must come in order of step."""
        indices = received.batches[0]
        slots = np.arange(received.slots.start, received.slots.stop, received.slots.step, dtype=np.int64)
        steps = (slots // self._world_size).repeat(batch_sizes(received.batches))
        kinds = indices if self._source_ends is None else self._source_ends.searchsorted(indices, "right")
        lengths = np.ones(len(indices)) if self._lengths is None else self._lengths.take(indices)
        add_steps(steps, kinds, lengths, *self._sets, self._sums, self._in_step)

    def end_epoch(self) -> None:
        no_step = np.full(1, -1, np.int64)
        add_steps(no_step, no_step, np.zeros(1), *self._sets, self._sums, self._in_step)
        by_set, whole = self._sums[:, :-1], self._sums[:, -1]
        if whole[TOTAL]:
            shares = by_set[TOTAL] / whole[TOTAL]
            products = 2 * shares * by_set[STEP_PRODUCTS]
            self._observed += (by_set[STEP_SQUARES] - products + shares**2 * whole[STEP_SQUARES]).sum()
            variance = (by_set[ROW_SQUARES] * (1 - 2 * shares) + shares**2 * whole[ROW_SQUARES]).sum()
            in_other_steps = 1 - whole[STEP_SQUARES] / whole[TOTAL] ** 2
            if variance > _ROUNDING * whole[ROW_SQUARES] and in_other_steps > _ROUNDING:
                self._expected += variance * in_other_steps
        self._sums[:] = 0

    def ratio(self) -> float | None:
        """It is None where no order could differ from another, as with one set or one step."""
        return math.sqrt(max(self._observed, 0) / self._expected) if self._expected else None


def needs_even(plan: Plan, spread: float | None) -> bool:
    """Return whether the plan's steps differ because it packs long rows apart from short ones."""
    while isinstance(plan, MappedIndices | Split):
        (plan,) = plan.description.parts
    if not isinstance(plan, BatchRule) or plan.cost is None or plan.cost.padded or plan.cost.even:
        return False
    strands = (strand for source in plan.description.parts for strand in strands_in(source, 0))  # type: ignore[arg-type]
    return (spread or 0) > _WORTH_A_HINT and all(strand.plan.description.is_well_mixed for strand in strands)
