"""Batches cut from a flat plan."""

from functools import partial

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.layout import Layout, Tail
from ..core.plan import BatchPlan, FlatPlan
from ..core.shard import Batches, BatchReader, RunShard, equal_batches
from ..fingerprint import Identity
from ..kernels.words import Ints


class WholeBatches(BatchPlan):
    """Consecutive runs of a flat plan that are never cut: their slots have a meaning, or a combinator takes them."""

    def __init__(self, flat: FlatPlan, size: int, name: str, short_batches: str | None) -> None:
        """`short_batches` is the advice to give if the last batch is short."""
        description = flat.description._replace(
            name=name,
            length=divide_up(len(flat), size),
            batch_size=min(size, len(flat)),
            short_batches=short_batches if len(flat) % size else None,
            parts=(flat,),
        )
        super().__init__(description)
        self.flat = flat
        self.size = size

    def identity(self) -> Identity:
        return "runs", self.flat, self.size

    def mixing(self, drawn: int) -> Identity:
        epochs, batches = divmod(drawn, max(len(self), 1))
        return self.flat.mixing(epochs * len(self.flat) + batches * self.size)

    def open(self, seed: int, epoch: int) -> BatchReader:
        read = self.flat.open(seed, epoch)
        size = self.description.batch_size
        total = len(self.flat)

        def read_batches(numbers: Ints) -> Batches:
            values = np.add.outer(numbers * size, np.arange(size)).reshape(-1)
            batches = equal_batches(values, size)
            if total % size and numbers.max() == len(self) - 1:
                batches = values[values < total], offsets_of(np.minimum(total - numbers * size, size))
            read(batches[0])
            return batches

        return read_batches

    def count_indices(self, layout: Layout) -> int:
        size = self.description.batch_size
        missing = len(self) * size - len(self.flat)
        last_two = layout.positions(max(layout.units - 2, 0), min(layout.units, 2))  # The very last may be padding.
        return layout.units * size - missing * last_two.tolist().count(len(self) - 1)


class Batched(WholeBatches):
    """`flat.batch(size)`. Its positions are those of the flat plan, so its tail is dealt index by index."""

    def __init__(self, flat: FlatPlan, size: int, interleaved: bool = False) -> None:
        super().__init__(flat, size, f"{flat.description.name}.batch({size})", short_batches=None)
        self.interleaved = interleaved

    @property
    def state_key(self) -> str:
        return self.flat.state_key

    @property
    def total_positions(self) -> int:
        return len(self.flat)

    def mixing(self, drawn: int) -> Identity:
        return self.flat.mixing(drawn)

    def deal(self, rank: int, world_size: int, tail: Tail, start: int) -> Layout:
        return Layout(len(self.flat), self.size, rank, world_size, tail, start, self.interleaved)

    def count_indices(self, layout: Layout) -> int:
        return layout.size

    def open_shard(self, layout: Layout, seed: int, epoch: int) -> RunShard:
        return RunShard(layout, partial(self.flat.open, seed, epoch), self.description.chunk)


def kept_whole(plan: BatchPlan) -> BatchPlan:
    """The plan as a part of a combinator, whose positions count batches."""
    if not isinstance(plan, Batched):
        return plan
    advice = "give each plan inside it a length that is a multiple of its batch size"
    return WholeBatches(plan.flat, plan.size, plan.description.name, advice)
