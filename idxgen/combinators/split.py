"""A plan whose batches are whole steps, each divided among the ranks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arithmetic import divide_up
from ..core.layout import Layout, SplitLayout, Tail
from ..core.past import Past, Twin
from ..core.plan import BatchPlan, Plan, past_of, refuse_split, twin_of
from ..core.shard import BatchReader, Shard
from ..core.split_shard import Division, SplitShard
from ..fingerprint import Identity
from ..inputs.arguments import flag
from ..inputs.containers import Column
from ..inputs.lengths import read_lengths
from .batch import Batched
from .blocks import numbered_blocks
from .parts import all_parts, has_full_batches
from .stack import Stack


class Split(BatchPlan):
    """It only deals, so its fingerprint and positions are those of `steps`."""

    def __init__(self, steps: BatchPlan, division: Division) -> None:
        name = f"{steps.description.name}.split()"
        super().__init__(steps.description._replace(name=name, parts=(steps,), is_split=True))
        self.steps = steps
        self.division = division
        self._blocks = None if division.block_size else numbered_blocks(steps)

    def identity(self) -> Identity:
        """No state holds this. Ranks compare it, since they must all divide alike."""
        costs, pad, _ = self.division
        return "split", self.steps, pad, *([] if costs is None else [costs])

    @property
    def state_key(self) -> str:
        return self.steps.state_key

    @property
    def fingerprint(self) -> str:
        return self.steps.fingerprint

    @property
    def total_positions(self) -> int:
        return self.steps.total_positions

    def _past(self, drawn: int) -> Past:
        return past_of(self.steps, drawn)

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        return twin_of(self.steps, length, length_was_given)

    def deal(self, rank: int, world_size: int, tail: Tail, start: int) -> Layout:
        whole = self.steps.deal(0, 1, tail, start)
        return whole if world_size == 1 else SplitLayout(whole, rank, world_size)

    def open(self, seed: int, epoch: int) -> BatchReader:
        return self.steps.open(seed, epoch)

    def open_shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]:
        if not isinstance(layout, SplitLayout):
            return self.steps.open_shard(layout, seed, epoch)
        blocks = None if self._blocks is None else self._blocks.open_shard(layout.whole, seed, epoch)
        return SplitShard(layout, self.steps.open_shard(layout.whole, seed, epoch), blocks, self.division)

    def part_size(self, batch_size: int, rank: int, world_size: int) -> int:
        """Return how many indices a rank gets of such a batch. Blocks that vary in size count as single rows."""
        block_size = self.division.block_size or 1
        blocks = batch_size // block_size
        if self.division.pad:
            return divide_up(blocks, world_size) * block_size
        return max(blocks // world_size + (rank < blocks % world_size), 1) * block_size

    def count_indices(self, layout: Layout) -> int | None:
        if not isinstance(layout, SplitLayout):
            return self.steps.count_indices(layout)
        if isinstance(self.steps, Batched):
            size = self.steps.size
            full, rest = divmod(layout.size, size)
        elif self.division.block_size and has_full_batches(self.steps, size := self.description.batch_size):
            full, rest = divmod(self.steps.count_indices(layout.whole) or 0, size)
        else:
            return None
        place = layout.rank, layout.world_size
        return full * self.part_size(size, *place) + (self.part_size(rest, *place) if rest else 0)


def _read_costs(cost: Any, plan: Plan) -> NDArray[np.float32]:
    column: Column = read_lengths(cost, name="cost").values
    if len(column) < plan.index_bound or plan.dataset_size not in (None, len(column)):
        raise ValueError(
            f"cost must have an entry for each of the {plan.index_bound} rows of the dataset, got {len(column)}. For "
            "a mixture, join the columns of its sources; after .over, pass the column of the whole dataset"
        )
    _, exponent = math.frexp(float(column.max()))  # A power of two rounds nothing, and keeps tiny costs from zero.
    return np.abs(np.ldexp(column, -exponent, dtype=np.float64).astype(np.float32))


def split(plan: BatchPlan, cost: Any, pad: Any) -> Split:
    refuse_split(plan, "Call it only once")
    if isinstance(plan, Batched) and plan.interleaved:
        raise ValueError(f"{plan!r} is interleaved, which is another way to deal than split; leave one of them out")
    if stack := next((part for part in all_parts(plan) if isinstance(part, Stack)), None):
        raise ValueError(
            f"{stack!r} cannot be split, since its counts are those of one rank. Leave .split() out: every rank gets "
            "those counts, so each step has their shares already"
        )
    costs = None if cost is None else _read_costs(cost, plan)
    return Split(plan, Division(costs, flag(pad, "pad"), plan.description.block_size))
