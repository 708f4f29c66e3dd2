"""Batches with a set number of indices from each of several flat plans."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import accumulate, chain
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core.calls import recorded
from ..core.description import Supply
from ..core.past import Mark, Past, Twin, length_mark, twin_in_first_epoch
from ..core.plan import BatchPlan, FlatPlan, past_of
from ..core.shard import Batches, BatchReader, equal_batches
from ..fingerprint import Identity
from ..inputs.aliases import NumberColumn
from ..inputs.arguments import MAX_BATCH, epoch_length, flag, integer
from ..inputs.columns import check_same_length, read_integers
from ..kernels.keys import derive_key, purpose
from ..kernels.positions import spread_runs
from ..kernels.words import Ints
from .carrying import source_mark, weights_mark
from .parts import check_not_empty, check_plans, choose_length, chunk_for_sources, place_sources
from .reach import is_mistimed

_PURPOSE = purpose("stack")


class _Layer(NamedTuple):
    """A source, which fills `size` slots of each batch from `slot` on. Its dataset begins at row `base`."""

    number: int
    plan: FlatPlan
    size: int
    slot: int
    base: int


class Stack(BatchPlan):
    def __init__(self, plans: list[FlatPlan], counts: list[int], length: int, concatenated: bool, check: bool) -> None:
        description, bases = place_sources("stack", length, plans, concatenated)
        *slots, batch_size = accumulate(counts, initial=0)
        layers = map(_Layer, range(len(plans)), plans, counts, slots, bases.tolist())
        self._counts = counts
        self._concatenated = concatenated
        self._check = check
        self._layers = [layer for layer in layers if layer.size]
        description = description._replace(
            needs_seed=any(layer.plan.needs_seed for layer in self._layers),
            needs_epoch=any(layer.plan.needs_epoch or length * layer.size % len(layer.plan) for layer in self._layers),
            batch_size=batch_size,
            chunk=chunk_for_sources(len(self._layers)),
        )
        super().__init__(description)

    def _arguments(self) -> Identity:
        """Return all of the identity but the length."""
        layers: Iterable[Identity] = self._layers
        return "stack", *chain.from_iterable(layers)

    def identity(self) -> Identity:
        return *self._arguments(), len(self)

    def _past(self, drawn: int) -> Past:
        pasts = [past_of(layer.plan, drawn * layer.size) for layer in self._layers]
        in_first_pass = any(past.in_first_pass for past in pasts)
        carries_over = any(len(self) * layer.size != len(layer.plan) for layer in self._layers)
        counts = chain.from_iterable((layer.number, len(self) * layer.size) for layer in self._layers)

        def marks() -> Iterator[Mark]:
            yield length_mark(self, self._arguments())
            yield weights_mark(self, self.description.parts, tuple(self._counts), in_first_pass)
            if self._concatenated:
                for layer, past in zip(self._layers, pasts, strict=True):
                    yield source_mark(layer.number, layer.plan, drawn, past)

        return Past(
            self.index_bound,
            in_first_pass=in_first_pass,
            weights=(*(counts if carries_over else ()), *chain.from_iterable(past.weights for past in pasts)),
            marks=marks if self._check else tuple,
        )

    def _facts(self) -> dict[str, Any]:
        sources = zip(self._counts, self.description.parts, strict=True)
        return {"epochs": [len(self) * count / max(len(plan), 1) for count, plan in sources]}

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        if length is None:
            return None
        plans: Any = list(self.description.parts)
        twin = Stack(plans, self._counts, length, self._concatenated, self._check)
        return twin_in_first_epoch(twin, min(length, len(self)))

    def supplies(self) -> Iterator[Supply]:
        for layer in self._layers:
            yield Supply(layer.plan, Fraction(len(self) * layer.size), partial(add, layer.base))

    def open(self, seed: int, epoch: int) -> BatchReader:
        batch_size = self.description.batch_size
        streams = [
            layer.plan.open_stream(derive_key(_PURPOSE, seed, layer.number), epoch * len(self) * layer.size)
            for layer in self._layers
        ]

        def read(numbers: Ints) -> Batches:
            batches = np.empty((len(numbers), batch_size), np.int64)
            for layer, stream in zip(self._layers, streams, strict=True):
                values = spread_runs(numbers, layer.size)
                stream(values)
                values += layer.base
                batches[:, layer.slot : layer.slot + layer.size] = values.reshape(-1, layer.size)
            return equal_batches(batches.reshape(-1), batch_size)

        return read


@recorded()
def stack(
    plans: Iterable[FlatPlan],
    counts: NumberColumn,
    *,
    num_batches: int | Literal["first", "all"] = "all",
    concatenated: bool = True,
    check: bool = True,
) -> BatchPlan:
    """Give batches that hold exactly `counts[s]` indices of flat plan s, in the order of the plans.

    A source that runs out goes on with its own next epoch, and the next epoch of the stack goes on where this one
    stopped.

    Args:
        num_batches: a count, "first" for when any source would run out, or "all" for when the last would.
        concatenated: whether the sources' datasets are laid end to end, or are one and the same.
        check: whether to refuse a finished epoch's state if a source has changed before the run has been through its
            rows.

    Raises:
        TypeError: for a batch plan among the sources.
        ValueError: unless there is one count for each plan, and for a schedule whose epochs are not those of the stack.

    >>> from idxgen import sequential
    >>> [batch.tolist() for batch in stack([sequential(2), sequential(6)], [1, 2]).shard(epoch=0)]
    [[0, 2, 3], [1, 4, 5], [0, 6, 7]]
    """
    sources = check_plans(plans)
    for row, plan in enumerate(sources):
        if not isinstance(plan, FlatPlan):
            raise TypeError(
                f"plans must be flat, got {plan!r} at row {row}. The counts make the batches, so leave out "
                ".batch(size); to take whole batches from one plan at a time, use mix"
            )
    sizes = read_integers(counts, "counts").tolist()
    check_same_length(len(sources), "plans", len(sizes), "counts")
    batch_size = integer(sum(sizes), "the sum of counts", 1, MAX_BATCH)
    check_not_empty(sources, sizes, "counts")
    used = [(plan, size) for plan, size in zip(sources, sizes, strict=True) if size]
    length = choose_length(num_batches, "num_batches", (Fraction(len(plan), size) for plan, size in used))
    epoch_length(length * batch_size)
    for plan, size in used:
        if is_mistimed(plan, Fraction(size), length):
            raise ValueError(
                f"the schedule in {plan!r} counts its own epochs, but an epoch of the stack takes {length * size} "
                f"of its indices, so it would switch at the wrong time. Pass num_batches={max(len(plan) // size, 1)}, "
                "or stack each stage and schedule the stacks"
            )
    return Stack(sources, sizes, length, flag(concatenated, "concatenated"), flag(check, "check"))
