"""All that the ranks receive in one epoch, a chunk at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import offsets_of
from ..kernels.words import Ints
from .layout import Layout
from .plan import FlatPlan, Plan
from .shard import Batches, Shard, equal_batches
from .split_shard import SplitShard
from .stream import batch_sizes

MAX_RANKS = 2**20  # Each has a layout.


class Received(NamedTuple):
    """Some batches. An index of a flat plan counts as a batch of one.

    Attributes:
        slots: step * world size + rank, for each of them.
        padding: how many indices at the end of each are there only to make the ranks equal. It is 0 for most.
    """

    batches: Batches
    slots: range
    padding: Ints | int = 0

    def ragged(self) -> tuple[Ints, Ints]:
        return self.batches[0], offsets_of(batch_sizes(self.batches))


def _in_slots(plan: Plan, shard: Shard[Any], slots: range) -> Iterator[Received]:
    """Yield the shard's first units, one for each slot."""
    chunks = shard.chunks()
    while slots:
        chunk = next(chunks)
        indices, offsets = equal_batches(chunk, 1) if isinstance(plan, FlatPlan) else chunk
        taken = slots[: len(offsets) - 1]
        yield Received((indices[: offsets[len(taken)]], offsets[: len(taken) + 1]), taken)
        slots = slots[len(taken) :]


def _all_parts(shard: SplitShard, world_size: int) -> Iterator[Received]:
    slots = range(0)
    for indices, offsets, is_padding in shard.parts(range(world_size)):
        slots = range(slots.stop, slots.stop + len(offsets) - 1)
        yield Received((indices, offsets), slots, np.add.reduceat(is_padding, offsets[:-1]))


def receive(plan: Plan, layouts: list[Layout], seed: int, epoch: int) -> Iterator[Received]:
    """Yield the epoch as the ranks with these layouts get it. Where it can, it reads as one rank would, only once.

    The batches come in order of step, unless the layouts are interleaved.
    """
    first, world_size = layouts[0], len(layouts)
    if isinstance(shard := plan.open_shard(first, seed, epoch), SplitShard):
        yield from _all_parts(shard, world_size)
        return
    whole = plan.open_shard(plan.layout(start=first.start), seed, epoch)
    if first.run == 1:
        dealt = sum(layout.size for layout in layouts)
        real = min(dealt, len(whole))
        yield from _in_slots(plan, whole, range(real))
        from_beginning = plan.open_shard(plan.layout(), seed, epoch) if first.start else whole
        for slot in range(real, dealt, max(first.total, 1)):
            for received in _in_slots(plan, from_beginning, range(slot, min(slot + first.total, dealt))):
                yield received._replace(padding=batch_sizes(received.batches))
        return
    full = first.full_steps * world_size
    if first.interleaved:
        for rank, layout in enumerate(layouts):
            yield from _in_slots(plan, plan.open_shard(layout, seed, epoch), range(rank, full, world_size))
    else:
        yield from _in_slots(plan, whole, range(full))
    for slot in range(full, first.steps * world_size):
        step, rank = divmod(slot, world_size)
        shard = plan.open_shard(layouts[rank], seed, epoch)
        if step < len(shard):
            batch = shard[step]
            padding = shard.count_padding() if step + 1 == len(shard) else 0
            yield Received(equal_batches(batch, len(batch)), range(slot, slot + 1), padding)
