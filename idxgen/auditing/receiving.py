"""All that the ranks receive in one epoch, a chunk at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import offsets_of
from ..core.layout import Layout
from ..core.plan import FlatPlan, Plan
from ..core.shard import Batches, Shard, equal_batches
from ..core.stream import batch_sizes
from ..kernels.words import Ints


class Received(NamedTuple):
    """Some batches. An index of a flat plan counts as a batch of one.

    Attributes:
        slots: step * world size + rank, for each of them.
        positions: how many positions of the epoch they take.
    """

    batches: Batches
    slots: range
    positions: int

    def ragged(self) -> tuple[Ints, Ints]:
        return self.batches[0], offsets_of(batch_sizes(self.batches))


def _chunks(plan: Plan, shard: Shard[Any]) -> Iterator[Batches]:
    return (equal_batches(chunk, 1) if isinstance(plan, FlatPlan) else chunk for chunk in shard.chunks())


def receive(plan: Plan, layouts: list[Layout], seed: int, epoch: int, padding: Ints) -> Iterator[Received]:
    """Yield the epoch, and add to each rank's `padding` the indices that only make the ranks equal."""
    return (_in_one_reading if layouts[0].run == 1 else _rank_by_rank)(plan, layouts, seed, epoch, padding)


def _rank_by_rank(plan: Plan, layouts: list[Layout], seed: int, epoch: int, padding: Ints) -> Iterator[Received]:
    world_size = len(layouts)
    for rank, layout in enumerate(layouts):
        shard = plan.open_shard(layout, seed, epoch)
        done = 0
        for batches in _chunks(plan, shard):
            end = done + len(batches[1]) - 1
            slots = range(done * world_size + rank, end * world_size, world_size)
            yield Received(batches, slots, layout.offset(end) - layout.offset(done))
            done = end
        padding[rank] += shard.count_padding()


def _in_one_reading(plan: Plan, layouts: list[Layout], seed: int, epoch: int, padding: Ints) -> Iterator[Received]:
    """Ranks take whole units in turn, so a rule with a source is scanned once. Padding begins the epoch again."""
    whole = plan.layout()
    shard = plan.open_shard(whole, seed, epoch)
    dealt = sum(layout.size for layout in layouts)
    done = 0
    while done < dealt:
        for indices, offsets in _chunks(plan, shard):
            slots = range(done, min(done + len(offsets) - 1, dealt))
            batches = indices[: offsets[len(slots)]], offsets[: len(slots) + 1]
            if done >= whole.total:
                padding[np.arange(done, slots.stop, dtype=np.int64) % len(layouts)] += batch_sizes(batches)
            yield Received(batches, slots, len(slots))
            done = slots.stop
            if done == dealt:
                return
