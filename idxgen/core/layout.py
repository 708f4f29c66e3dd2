"""Which positions of an epoch fall to one rank: the arithmetic behind every shard, tail and resume."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..arithmetic import divide_up
from ..kernels.positions import fill_runs
from ..kernels.words import Ints

Tail: TypeAlias = Literal["pad", "exact", "drop"]


def check_tail(tail: Any) -> Tail:
    if not isinstance(tail, str) or tail not in ("pad", "exact", "drop"):
        raise ValueError(f"tail must be 'pad', 'exact' or 'drop', got {tail!r:.80}")
    return tail  # type: ignore[return-value]


class TailUnit(NamedTuple):
    """A rank's part of an incomplete step."""

    first: int
    size: int
    step_end: int


class Layout:
    """One rank's units among positions start..total-1. A unit is `run` positions, or fewer in the tail.

    A step is one unit for each rank. Its positions are dealt in consecutive runs, or one by one if `interleaved`.

    Attributes:
        step: the positions of a full step.
        full_steps: how many steps are full.
        steps: how many steps the busiest rank takes.
        units: how many this rank takes.
        size: how many positions its units hold.
        padding: how many of those, all at the end, only repeat the epoch's start.
        idle_ranks: how many ranks sit out the last step.
    """

    def __init__(
        self, total: int, run: int, rank: int, world_size: int, tail: Tail, start: int = 0, interleaved: bool = False
    ) -> None:
        self.total = total
        self.run = run
        self.rank = rank
        self.world_size = world_size
        self.tail = tail
        self.start = start
        self.interleaved = interleaved
        self.step = run * world_size
        self.full_steps, left = divmod(total - start, self.step)
        self.steps = self.full_steps
        self.padding = 0
        self.idle_ranks = 0
        self.tail_units: list[TailUnit] = []
        if left and tail == "pad":
            self._deal_padded(left)
        elif left and tail == "exact":
            self._deal_exactly(left)
        self.units = self.full_steps + len(self.tail_units)
        self.size = self.full_steps * run
        for unit in self.tail_units:
            self.size += unit.size

    def in_runs(self) -> "Layout":
        """Return the layout with the same steps that is not interleaved."""
        return Layout(self.total, self.run, self.rank, self.world_size, self.tail, self.start)

    def _deal_padded(self, left: int) -> None:
        self._deal(self.total - left, divide_up(left, self.world_size) * self.world_size)
        first, size, _ = self.tail_units[0]
        real = len(range(first, self.total, self.world_size if self.interleaved else 1))
        self.padding = max(size - real, 0)

    def _deal_exactly(self, left: int) -> None:
        if self.run > 1 and left < self.world_size and self.full_steps:  # Borrow from the last full step.
            self.full_steps -= 1
            self.steps -= 1
            both = left + self.step
            left = both // 2
            self._deal(self.total - both, both - left)
        self._deal(self.total - left, left)
        self.idle_ranks = max(self.world_size - left, 0)

    def _deal(self, first: int, count: int) -> None:
        """Add a step of `count` positions, in shares that differ by at most 1."""
        each, longer = divmod(count, self.world_size)
        size = each + (self.rank < longer)
        before = self.rank if self.interleaved else self.rank * each + min(self.rank, longer)
        self.steps += 1
        if size:
            self.tail_units.append(TailUnit(first + before, size, first + count))

    def fill(self, skip: int, out: Ints) -> None:
        """Write the rank's positions, in order, without the first `skip`."""
        run = 1 if self.interleaved else self.run
        written = self.full_steps * self.run - skip
        if written > 0:
            fill_runs(self.start + self.rank * run, run * self.world_size, run, skip, out[:written])
        for first, size, _ in self.tail_units:
            part = out[max(written, 0) : max(written + size, 0)]
            fill_runs(first, self.world_size if self.interleaved else 1, 1, max(-written, 0), part)
            if self.padding:
                part %= self.total
            written += size

    def positions(self, skip: int, count: int) -> Ints:
        out = np.empty(count, np.int64)
        self.fill(skip, out)
        return out

    def offset(self, unit: int) -> int:
        """How many of the rank's positions come before a unit."""
        if unit <= self.full_steps:
            return unit * self.run
        return self.size if unit >= self.units else self.size - self.tail_units[-1].size

    def position_after(self, steps: int) -> int:
        """How far all ranks together have come after some steps. It is the same on every rank."""
        if steps >= self.steps:
            return self.total
        if steps <= self.full_steps:
            return self.start + steps * self.step
        return self.tail_units[0].step_end


class SplitLayout(Layout):
    """Several ranks that each take a part of every unit. So each has the steps and positions of the `whole` epoch."""

    def __init__(self, whole: Layout, rank: int, world_size: int) -> None:
        vars(self).update(vars(whole), rank=rank, world_size=world_size)
        self.whole = whole

    def fill(self, skip: int, out: Ints) -> None:
        self.whole.fill(skip, out)
