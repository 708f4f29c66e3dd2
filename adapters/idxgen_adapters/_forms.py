"""The forms in which adapters hand out a shard: ints, lists or arrays, a few thousand indices at a time."""

from array import array
from collections.abc import Iterator, MutableSequence, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from idxgen import FlatPlan, Plan, Shard
from idxgen.core.description import CHUNK
from idxgen.core.layout import Layout
from idxgen.core.shard import Batches, spans, split

# Items to hand out and, if they are flattened batches, the offsets of those.
Piece: TypeAlias = tuple[MutableSequence[Any], Sequence[int] | None]

_MOST_LISTS = 256  # More new lists at once would set off the garbage collector.
_INTS_AT_ONCE = 2048  # About as many as stay in the first cache until they are freed.


def require_batches(plan: Plan) -> Plan:
    if isinstance(plan, FlatPlan):
        raise TypeError(f"plan must be a batch plan, got the flat {plan!r}; pass plan.batch(size)")
    return plan


def as_lists(batches: Batches) -> Iterator[Piece]:
    indices, offsets = batches
    count = min(_INTS_AT_ONCE * len(offsets) // (len(indices) + 1) + 1, _MOST_LISTS)
    for first in range(0, len(offsets) - 1, count):
        part = offsets[first : first + count + 1]
        if isinstance(part, range):
            yield indices[part[0] : part[-1]].reshape(-1, part.step).tolist(), None
        else:
            flat = indices[part[0] : part[-1]].tolist()
            yield [flat[start:end] for start, end in pairwise((part - part[0]).tolist())], None


class Form:
    """Ints, from a flat plan. An `array` makes each int as it is asked for, and can tell how far it is."""

    units_per_item = 1
    flattens = False

    def count(self, plan: Plan, layout: Layout) -> int:
        return layout.units

    def units(self, layout: Layout) -> int:
        """How many of the rank's units are handed out."""
        return layout.units

    def pieces(self, shard: Shard[Any]) -> Iterator[Piece]:
        for chunk in shard.chunks():
            yield array("q", chunk.tobytes()), None


class Lists(Form):
    def pieces(self, shard: Shard[Any]) -> Iterator[Piece]:
        for chunk in shard.chunks():
            yield from as_lists(chunk)


class Arrays(Form):
    def pieces(self, shard: Shard[Any]) -> Iterator[Piece]:
        for chunk in shard.chunks():
            yield split(chunk), None


class Flattened(Form):
    """Ints, from a batch plan."""

    flattens = True

    def count(self, plan: Plan, layout: Layout) -> int:
        count = plan.count_indices(layout)
        if count is None:
            raise ValueError(
                f"{plan!r} cannot be flattened: a rank's number of indices could vary by epoch. "
                "Use Loader, or BatchSampler as batch_sampler="
            )
        return count

    def pieces(self, shard: Shard[Any]) -> Iterator[Piece]:
        for indices, offsets in shard.chunks():
            yield array("q", indices.tobytes()), offsets


class Regrouped(Form):
    """Lists cut from a rank's share of a flat plan."""

    def __init__(self, batch_size: int, drop_last: bool) -> None:
        self.units_per_item, self._drop_last = batch_size, drop_last

    def count(self, plan: Plan, layout: Layout) -> int:
        return -(-self.units(layout) // self.units_per_item)

    def units(self, layout: Layout) -> int:
        return layout.units - (layout.units % self.units_per_item if self._drop_last else 0)

    def pieces(self, shard: Shard[Any]) -> Iterator[Piece]:
        size, end = self.units_per_item, self.units(shard.layout)
        for first, last in spans(-(-end // size), max(CHUNK // size, 1)):
            indices = shard[first * size : min(last * size, end)]
            full = len(indices) - len(indices) % size
            yield from as_lists((indices, range(0, full + 1, size)))
            if full < len(indices):
                yield [indices[full:].tolist()], None
