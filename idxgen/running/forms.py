"""The forms in which adapters hand out a shard: ints, lists or arrays, a few thousand indices at a time."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from itertools import chain, pairwise

from ..core.layout import Layout
from ..core.plan import FlatPlan, Plan
from ..core.shard import Batches, split
from .passes import Pass, Piece

_MOST_LISTS = 256  # More new lists at once would set off the garbage collector.
_INTS_AT_ONCE = 2048  # About as many as stay in the first cache until they are freed.


class Form(ABC):
    """How a rank's units become the items of an iterator."""

    def count(self, plan: Plan, layout: Layout) -> int:
        """How many items a whole pass gives. It raises for a plan that cannot take this form."""
        return layout.units

    def flattens(self, plan: Plan) -> bool:
        """Whether an item is less than a unit."""
        return False

    @abstractmethod
    def pieces(self, current: Pass) -> Iterator[Piece]: ...


class Indices(Form):
    """Ints. An `array` makes each as it is asked for. A batch plan is flattened."""

    def count(self, plan: Plan, layout: Layout) -> int:
        count = plan.count_indices(layout)
        if count is None:
            raise ValueError(
                f"{plan!r} cannot be flattened: a rank's number of indices could vary by epoch. "
                "Use Loader, or BatchSampler as batch_sampler="
            )
        return count

    def flattens(self, plan: Plan) -> bool:
        return not isinstance(plan, FlatPlan)

    def pieces(self, current: Pass) -> Iterator[Piece]:
        flattens = self.flattens(current.plan)
        for chunk in current.shard().chunks():
            indices, offsets = chunk if flattens else (chunk, None)
            yield Piece(array("q", indices.tobytes()), offsets)


class Arrays(Form):
    """An int64 array for each batch, or ints for a flat plan."""

    def pieces(self, current: Pass) -> Iterator[Piece]:
        if isinstance(current.plan, FlatPlan):
            return Indices().pieces(current)
        return (Piece(split(chunk)) for chunk in current.shard().chunks())


class Lists(Form):
    """A list of ints for each batch."""

    def count(self, plan: Plan, layout: Layout) -> int:
        if isinstance(plan, FlatPlan):
            raise TypeError(f"plan must be a batch plan, got the flat {plan!r}; pass plan.batch(size)")
        return layout.units

    def pieces(self, current: Pass) -> Iterator[Piece]:
        return chain.from_iterable(map(_as_lists, current.shard().chunks()))


def _as_lists(batches: Batches) -> Iterator[Piece]:
    indices, offsets = batches
    at_once = min(_INTS_AT_ONCE * len(offsets) // (len(indices) + 1) + 1, _MOST_LISTS)
    for first in range(0, len(offsets) - 1, at_once):
        part = offsets[first : first + at_once + 1]
        values = indices[part[0] : part[-1]]
        if isinstance(part, range):
            yield Piece(values.reshape(-1, part.step).tolist())
        else:
            flat = values.tolist()
            yield Piece([flat[start:end] for start, end in pairwise((part - part[0]).tolist())])
