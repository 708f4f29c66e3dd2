"""Batches cut from a flat plan."""

from functools import partial
from typing import Any

import numpy as np

from ..arithmetic import divide_up, offsets_of
from ..core.layout import Layout, Tail
from ..core.past import Past, Twin
from ..core.plan import BatchPlan, FlatPlan, past_of, twin_of
from ..core.shard import Batches, BatchReader, RunShard, equal_batches
from ..fingerprint import Identity
from ..inputs.arguments import flag, integer
from ..kernels.positions import alternate_parts, spread_runs
from ..kernels.words import Ints
from .positions import MappedPositions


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

    def _past(self, drawn: int) -> Past:
        epochs, batches = divmod(drawn, max(len(self), 1))
        return past_of(self.flat, epochs * len(self.flat) + batches * self.size)._replace(rows=self.index_bound)

    def open(self, seed: int, epoch: int) -> BatchReader:
        read = self.flat.open(seed, epoch)
        size = self.description.batch_size
        total = len(self.flat)

        def read_batches(numbers: Ints) -> Batches:
            values = spread_runs(numbers, size)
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
    def fingerprint(self) -> str:
        return self.flat.fingerprint

    @property
    def total_positions(self) -> int:
        return len(self.flat)

    def _past(self, drawn: int) -> Past:
        return past_of(self.flat, drawn)

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        return twin_of(self.flat, length, length_was_given)  # The flat plan has the same key and positions.

    def deal(self, rank: int, world_size: int, tail: Tail, start: int) -> Layout:
        return Layout(len(self.flat), self.size, rank, world_size, tail, start, self.interleaved)

    def count_indices(self, layout: Layout) -> int:
        return layout.size

    def open_shard(self, layout: Layout, seed: int, epoch: int) -> RunShard:
        return RunShard(layout, partial(self.flat.open, seed, epoch), self.description.chunk)


class _Parts(MappedPositions):
    """Equal parts of the epoch take turns, a batch at a time. What is left over comes last."""

    def __init__(self, inner: FlatPlan, size: int, parts: int) -> None:
        super().__init__(inner, inner.description)
        self._size = size
        self._parts = parts
        self._part_length = len(inner) // (parts * size) * size

    def identity(self) -> Identity:
        return "parts", self._inner, self._size, self._parts

    def _move(self, values: Ints) -> None:
        alternate_parts(self._size, self._parts, self._part_length, values)

    def _reach(self, count: int) -> int:
        if not 0 < count < self._parts * self._part_length:
            return count
        turns = divide_up(count, self._parts * self._size)
        return (self._parts - 1) * self._part_length + turns * self._size

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        inner: Any = twin_of(self._inner, length, length_was_given)
        if inner is None:
            return None
        advice = f"The length says where each of parts={self._parts} begins. Keep the length, and run more epochs"
        return Twin(_Parts(inner.plan, self._size, self._parts), lambda *point: False, advice)


def batch(flat: FlatPlan, size: Any, parts: Any, interleaved: Any) -> Batched:
    size = integer(size, "batch size", 1)
    interleaved = flag(interleaved, "interleaved")
    if parts is None:
        return Batched(flat, size, interleaved)
    if interleaved:
        raise ValueError(
            f"interleaved=True would deal every part to every rank, so it cannot go with parts={parts!r:.80}; "
            "leave one of them out"
        )
    return Batched(_Parts(flat, size, integer(parts, "parts", 1)), size)


def kept_whole(plan: BatchPlan) -> BatchPlan:
    """The plan as a part of a combinator, whose positions count batches."""
    if not isinstance(plan, Batched):
        return plan
    advice = "give each plan inside it a length that is a multiple of its batch size, as cycle(n, num_samples=) can"
    return WholeBatches(plan.flat, plan.size, plan.description.name, advice)
