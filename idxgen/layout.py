"""Which positions of an epoch fall to one rank: the arithmetic behind every shard, tail and resume."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .inputs.arguments import rank_in_world
from .kernels.positions import fill_runs
from .kernels.words import Ints

Tail: TypeAlias = Literal["pad", "exact", "drop"]

_SHORT = 512  # A share this short keeps its positions, as calling a kernel for them would show in each epoch.


def check_tail(tail: Any) -> Tail:
    if not isinstance(tail, str) or tail not in ("pad", "exact", "drop"):
        raise ValueError(f"tail must be 'pad', 'exact' or 'drop', got {tail!r:.80}")
    return tail  # type: ignore[return-value]


class Layout:
    """One rank's units among positions start..total-1. A unit is `run` positions, or fewer in the tail.

    Attributes:
        units: how many units the rank has.
        size: how many positions they hold.
        padding: how many of those, all at the end, only repeat the epoch's start.
        even: whether every rank has the same number of units.
    """

    _kept: Ints | None = None

    def __init__(self, total: int, run: int, rank: int, world_size: int, tail: Tail, start: int = 0) -> None:
        self.total, self.run, self.start, self.first = total, run, start, start + rank * run
        self.step = step = run * world_size
        steps, left = divmod(total - start, step)
        self.even, self.padding, tail_size = True, 0, 0
        # For each unit of the tail: its first position, its size, and where its step ends.
        self.tail_runs: list[tuple[int, int, int]] = []
        if left and tail == "pad":
            tail_size = -(-left // world_size)
            self.tail_runs.append((total - left + rank * tail_size, tail_size, total))
            self.padding = min(max((rank + 1) * tail_size - left, 0), tail_size)
        elif left and tail == "exact":
            shares = [left]
            if run > 1 and left < world_size and steps:  # Too few for every rank: borrow from the last full step.
                steps, left = steps - 1, left + step
                shares = [(left + 1) // 2, left // 2]
            self.even, end = left >= world_size, total - left
            for share in shares:
                each, longer = divmod(share, world_size)
                if size := each + (rank < longer):
                    self.tail_runs.append((end + rank * each + min(rank, longer), size, end + share))
                end, tail_size = end + share, tail_size + size
        self.full_steps = steps
        self.units, self.size = steps + len(self.tail_runs), steps * run + tail_size

    def fill(self, skip: int, out: Ints) -> None:
        """Write the rank's positions, in order, without the first `skip`."""
        regular = self.full_steps * self.run - skip
        if regular > 0:
            fill_runs(self.first, self.step, self.run, skip, out[:regular])
        for first, size, _ in self.tail_runs:
            part = out[max(regular, 0) : max(regular + size, 0)]
            fill_runs(first, 1, 1, max(-regular, 0), part)
            if self.padding:
                part %= self.total
            regular += size

    def positions(self, skip: int, count: int) -> Ints:
        if count == self.size and self._kept is not None:
            return self._kept.copy()
        out = np.empty(count, np.int64)
        if 0 < count <= self.full_steps * self.run - skip:
            fill_runs(self.first, self.step, self.run, skip, out)
        elif count:
            self.fill(skip, out)
        if count == self.size <= _SHORT:
            self._kept = out.copy()
        return out

    def offset(self, unit: int) -> int:
        """How many of the rank's positions come before a unit."""
        if unit <= self.full_steps:
            return unit * self.run
        return self.size if unit >= self.units else self.size - self.tail_runs[-1][1]

    def position_after(self, units: int) -> int:
        """How far the whole world has come once this rank has received some units."""
        if units >= self.units:
            return self.total
        return self.start + units * self.step if units <= self.full_steps else self.tail_runs[0][2]


def scatter(indices: Any, *, rank: int, world_size: int, tail: Tail = "pad") -> NDArray[Any]:
    """This rank's share of any array, as a new array: entries rank, rank + world_size, and so on.

    >>> scatter([10, 11, 12, 13, 14], rank=1, world_size=2).tolist()
    [11, 13, 10]
    """
    array = np.asarray(indices)
    if array.ndim == 0:
        raise TypeError(f"indices must be an array or a list, got {indices!r:.80}")
    layout = Layout(len(array), 1, *rank_in_world(rank, world_size), check_tail(tail))
    return array.take(layout.positions(0, layout.size), axis=0)
